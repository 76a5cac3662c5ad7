"""`cover`: the area and the share of each noun in each zone."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from geocap.errors import SettingsError
from geocap.output.cover_table import COVER_LAYER, check_suffix, reserved_fields, write_cover
from geocap.output.publish import claim
from geocap.pipeline.cover_areas import Areas, is_on_the_ground, zone_areas
from geocap.pipeline.progress import ProgressCallback, Reporter
from geocap.pipeline.stored_result import StoredResult
from geocap.vector.files import vector_path
from geocap.vector.polygons import polygonal
from geocap.vector.zones import read_zones

_DECIMALS = 4


def cover(
    result: str | os.PathLike[str],
    zones: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    zones_crs: Any = None,
    overwrite: bool = False,
    progress: ProgressCallback | Reporter | None = None,
) -> Any:
    """The square metres and the percentage of each noun in each zone.

    `result` is a file that `run` wrote. `zones` is a vector file (`FILE|layername=NAME` picks a
    layer) or a GeoDataFrame, and `zones_crs` replaces its CRS. `out` is a .csv or a .gpkg.

    Gives a GeoDataFrame of the zones, with their own fields, `zone_area_m2`, and `NAME_m2` and
    `NAME_pct` for each noun and for unmapped, nodata and failed ground. With no zones it gives a
    DataFrame of one row, the totals.
    """
    reporter = progress if isinstance(progress, Reporter) else Reporter(progress)
    if out is not None:
        check_suffix(Path(out))
    stored = StoredResult.open(result)
    with ExitStack() as stack:
        output = None
        if out is not None:
            inputs = [stored.masks.path, stored.tiles.path]
            inputs += [vector_path(zones)] if isinstance(zones, str | os.PathLike) else []
            claimed = claim(out, overwrite=overwrite, inputs=inputs, layers=[COVER_LAYER])
            output = stack.enter_context(claimed)
        if zones is None:
            table = _figures(stored, *zone_areas(stored, None, None, reporter))
        else:
            reserved = reserved_fields(output.path if output else None)
            table = _per_zone(stored, read_zones(zones), zones_crs, reserved, reporter)
        if output is not None:
            write_cover(table, output.staged)
            output.publish()
    return table


def _per_zone(
    stored: StoredResult, zones: Any, given_crs: Any, reserved: tuple[str, ...], reporter: Reporter
) -> Any:
    try:
        crs = zones.crs if given_crs is None else CRS.from_user_input(given_crs)
    except CRSError as error:
        raise SettingsError(
            f"--zones-crs {given_crs} is no CRS. Give one like EPSG:32633."
        ) from error
    shapes = polygonal(zones.geometry.array)
    whole, parts = zone_areas(stored, shapes, crs, reporter)
    if hollow := int((whole == 0).sum()):
        reporter.warn(f"{hollow:,} of the zones have no area, so they have no percentages.")
    if not (parts["nodata"] < whole).any():
        reporter.warn("No zone lies on the mapped imagery. Check the zones' place and CRS.")
    elif partly := int((parts["nodata"] > whole / 1000).sum()):
        reporter.note(f"{partly:,} of {len(zones):,} zones reach beyond the mapped imagery.")

    figures = _figures(stored, whole, parts).set_axis(zones.index)
    fields = pandas.DataFrame(zones.drop(columns=zones.geometry.name))
    fields.columns = _free_names(
        fields.columns, [*figures.columns, "geometry", *reserved], reporter
    )
    several = shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOLYGON
    if several.any():  # a layer has one type of geometry
        shapes[~several] = shapely.multipolygons(shapes[~several, None])
    return geopandas.GeoDataFrame(
        pandas.concat([fields, figures], axis=1), geometry=shapes, crs=crs
    )


def _figures(stored: StoredResult, whole: Areas, parts: dict[str, Areas]) -> Any:
    to_m2 = 1 if is_on_the_ground(stored.tiles.crs) else np.nan
    columns = {"zone_area_m2": whole * to_m2}
    for kind, areas in parts.items():
        name = "_".join(kind.lower().split())
        # Masks edited by hand may spell one noun in two ways.
        columns[f"{name}_m2"] = columns.get(f"{name}_m2", 0) + areas * to_m2
        share = 100 * areas / np.where(whole > 0, whole, np.nan)
        columns[f"{name}_pct"] = columns.get(f"{name}_pct", 0) + share
    return pandas.DataFrame(columns).round(_DECIMALS)


def _free_names(names: Any, taken: list[str], reporter: Reporter) -> list[str]:
    """The zones' own names, changed only where they clash. A GeoPackage ignores letter case."""
    used = {name.lower() for name in taken}
    wanted = {str(name).lower() for name in names}
    free = []
    for own in map(str, names):
        name = own
        while name.lower() in used or (name != own and name.lower() in wanted):
            name = f"zone_{name}"
        if name != own:
            reporter.note(f"The zones' field {own} is named {name} in the output.")
        used.add(name.lower())
        free.append(name)
    return free
