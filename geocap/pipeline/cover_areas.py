"""How much of each zone is each kind of ground."""

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from geocap.errors import VectorError
from geocap.pipeline.progress import Reporter
from geocap.pipeline.stored_result import StoredLayer, StoredResult
from geocap.vector.equal_area import EqualAreaPlane
from geocap.vector.overlay import Overlay
from geocap.vector.polygons import Geometries, polygonal

Areas = NDArray[np.float64]  # one for each zone

# Less than this share of a zone, left over from a subtraction, is rounding.
_NOISE = 1e-6


def is_on_the_ground(crs: CRS | None) -> TypeGuard[CRS]:
    # A GeoPackage that was saved with no CRS has the "Undefined geographic SRS".
    return crs is not None and crs.geodetic_crs is not None and not crs.name.startswith("Undefined")


def zone_areas(
    result: StoredResult, zones: Geometries | None, crs: CRS | None, reporter: Reporter
) -> tuple[Areas, dict[str, Areas]]:
    """Each zone's area, and its parts: the nouns, then unmapped, nodata and failed.

    They are square metres if the result is on the ground, and otherwise in its own units.
    With no zones, the one zone is everything.
    """
    plane = _plane(result.tiles, zones, crs)

    def project(geometries: Geometries, own: CRS | None) -> Geometries:
        return plane.project(geometries, own) if plane and own else geometries

    overlay = None
    if zones is not None:
        zones = project(zones, crs)
        if lost := np.flatnonzero(shapely.is_missing(zones)).tolist():
            raise VectorError(
                f"Zone {lost[0] + 1} cannot be measured: its coordinates do not fit the zones' "
                "CRS, or it reaches round the globe. Give the right CRS with --zones-crs."
            )
        overlay = Overlay(zones)

    done, total = 0, result.masks.count + result.tiles.count

    def measured(layer: StoredLayer, kind_of: Callable[[Any], Any]) -> dict[Any, Areas]:
        nonlocal done
        sums: dict[Any, Areas] = {}
        for part in layer.parts():
            reporter.progress("Measuring", done, total)
            polygons = project(polygonal(part.geometry.array), layer.crs)
            codes, kinds = kind_of(part[layer.field].fillna("")).factorize()
            if overlay is None:
                areas = np.bincount(codes, shapely.area(polygons))[None].astype(float)
            else:
                areas = overlay.areas(polygons, codes, len(kinds))
            for kind, column in zip(kinds, areas.T, strict=True):
                sums[kind] = sums.get(kind, 0) + column
            done += len(part)
        return sums

    by_noun = measured(result.masks, lambda nouns: nouns)
    by_failure = measured(result.tiles, lambda errors: errors != "")
    reporter.progress("Measuring", total, total)

    none = np.zeros(1 if zones is None else len(zones))
    by_noun.pop("", None)  # a mask whose noun the user has cleared
    nouns = {noun: by_noun.get(noun, none) for noun in sorted({*result.nouns, *by_noun})}
    read, failed = by_failure.get(False, none), by_failure.get(True, none)
    if zones is None:
        whole = read + failed + np.nan_to_num(result.nodata_m2)
    else:
        whole = shapely.area(zones)
    unmapped, nodata = read - sum(nouns.values()), whole - read - failed
    if (unmapped < -1e-3 * whole).any():
        reporter.warn(
            "Some masks overlap, or lie outside the tiles, so the shares add up to more than the "
            "zone. If they were edited, remove the overlaps."
        )
    for rest in (unmapped, nodata):
        rest[rest < _NOISE * whole] = 0
    return whole, {**nouns, "unmapped": unmapped, "nodata": nodata, "failed": failed}


def _plane(tiles: StoredLayer, zones: Geometries | None, crs: CRS | None) -> EqualAreaPlane | None:
    if not is_on_the_ground(tiles.crs):
        if is_on_the_ground(crs):
            raise VectorError(
                "The result has no CRS, so these zones cannot be placed on it. Run `geocap run` "
                "again with --crs, or give zones with no CRS, in the imagery's coordinates."
            )
        return None
    if zones is not None and not is_on_the_ground(crs):
        raise VectorError("The zones carry no CRS. Give it with --zones-crs, such as EPSG:32633.")
    # A corner, because the middle of bounds that cross 180° is on the other side of the globe.
    if tiles.count and tiles.bounds:
        return EqualAreaPlane.around(tiles.bounds[:2], tiles.crs)
    if zones is not None and crs and (drawn := zones[~shapely.is_empty(zones)]).size:
        return EqualAreaPlane.around(drawn[0].bounds[:2], crs)
    return None
