"""FlatGeobuf and GeoJSON, converted from the GeoPackage that every run builds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fiona
import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geocap.errors import SettingsError
from geocap.output.geopackage import writing

GEOPACKAGE = ".gpkg"
_GEOJSON = ".geojson"
_OPTIONS = {
    ".fgb": {"driver": "FlatGeobuf"},
    # RFC 7946 has GDAL project to WGS 84 and cut at the antimeridian. Its usual rounding, to about
    # a centimetre, makes thin polygons invalid.
    _GEOJSON: {"driver": "GeoJSON", "RFC7946": "YES", "COORDINATE_PRECISION": "11"},
}
SUFFIXES = (GEOPACKAGE, *_OPTIONS)


def tiles_path(path: Path) -> Path:
    """Where the tiles go when a format holds only one layer."""
    return path.with_suffix(f".tiles{path.suffix}")


def check_place(path: Path, crs_wkt: str | None, areas: Sequence[Any]) -> None:
    """Refuse GeoJSON for areas, given in the CRS, that have no place in WGS 84."""
    if path.suffix.lower() != _GEOJSON:
        return
    try:
        transformer = Transformer.from_crs(CRS(crs_wkt or ""), "OGC:CRS84", always_xy=True)
    except ProjError as error:
        raise SettingsError(
            "GeoJSON is always in WGS 84, and the scene has no CRS that leads there. Write a .gpkg "
            "or .fgb, or give --crs."
        ) from error
    if not np.isfinite(transformer.transform(*shapely.get_coordinates(areas).T)).all():
        raise SettingsError(
            "GeoJSON is always in WGS 84, and the scene reaches off the Earth. Write a .gpkg or "
            ".fgb, or map a part of it with --bounds."
        )


def convert(package: Path, layer: str, path: Path) -> None:
    """Copy one layer into a new file of the format that its suffix names."""
    options = _OPTIONS[path.suffix.lower()]
    with writing(), fiona.open(package, layer=layer) as source:
        with fiona.open(
            path, "w", layer=layer, schema=source.schema, crs_wkt=source.crs_wkt, **options
        ) as target:
            target.writerecords(source)
        # These drivers can pass over a full disk in silence.
        with fiona.open(path) as written:
            if sum(1 for _ in written) != len(source):
                raise OSError("only part of the file was written")
