"""FlatGeobuf and GeoJSON, converted from the GeoPackage that every run builds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyogrio

from geocap.output.gdal_writing import writing
from geocap.output.geojson import check_on_earth, write_geojson
from geocap.output.geopackage import GEOMETRY_COLUMN, Layer
from geocap.output.stamp import as_description
from geocap.vector.files import gdal_address

GEOPACKAGE, _GEOJSON = ".gpkg", ".geojson"
SUFFIXES = (GEOPACKAGE, ".fgb", _GEOJSON)
_FEATURES_AT_ONCE = 500


def tiles_path(path: Path) -> Path:
    """Where the tiles go when a format holds only one layer."""
    return path.with_suffix(f".tiles{path.suffix}")


def check_place(path: Path, crs_wkt: str | None, areas: Sequence[Any]) -> None:
    """Refuse areas, given in the CRS, that the format has no place for."""
    if path.suffix.lower() == _GEOJSON:
        check_on_earth(crs_wkt, areas)


def convert(package: Path, layer: Layer, path: Path) -> None:
    """Copy one layer into a new file of the format that its suffix names."""
    source = gdal_address(package)
    info = pyogrio.read_info(source, layer=layer.name, force_feature_count=True)
    description = as_description(info["layer_metadata"])
    if path.suffix.lower() == _GEOJSON:
        write_geojson(package, layer, path, description)
        return
    with (
        writing(path) as target,
        pyogrio.open_arrow(source, layer=layer.name, batch_size=_FEATURES_AT_ONCE) as (_, stream),
    ):
        pyogrio.write_arrow(
            stream,
            target,
            layer=layer.name,
            driver="FlatGeobuf",
            geometry_name=GEOMETRY_COLUMN,
            geometry_type=layer.geometry,
            crs=layer.crs_wkt,
            layer_options={"DESCRIPTION": description},
        )
        # The driver can pass over a full disk in silence.
        ids, _ = pyogrio.read_bounds(target)
        if len(ids) != info["features"]:
            raise OSError("only part of the file was written")
