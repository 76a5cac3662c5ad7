"""FlatGeobuf and GeoJSON, converted from the GeoPackage that every run builds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fiona

from geocap.output.geojson import check_on_earth, write_geojson
from geocap.output.geopackage import Layer, writing
from geocap.output.stamp import as_description

GEOPACKAGE, _GEOJSON = ".gpkg", ".geojson"
SUFFIXES = (GEOPACKAGE, ".fgb", _GEOJSON)


def tiles_path(path: Path) -> Path:
    """Where the tiles go when a format holds only one layer."""
    return path.with_suffix(f".tiles{path.suffix}")


def check_place(path: Path, crs_wkt: str | None, areas: Sequence[Any]) -> None:
    """Refuse areas, given in the CRS, that the format has no place for."""
    if path.suffix.lower() == _GEOJSON:
        check_on_earth(crs_wkt, areas)


def convert(package: Path, layer: Layer, path: Path) -> None:
    """Copy one layer into a new file of the format that its suffix names."""
    with writing(), fiona.open(package, layer=layer.name) as source:
        description = as_description(source.tags())
        if path.suffix.lower() == _GEOJSON:
            write_geojson(package, layer, path, description)
            return
        options = {"schema": layer.schema, "crs_wkt": layer.crs_wkt, "DESCRIPTION": description}
        with fiona.open(path, "w", driver="FlatGeobuf", layer=layer.name, **options) as target:
            target.writerecords(source)
        # The driver can pass over a full disk in silence.
        with fiona.open(path) as written:
            if sum(1 for _ in written) != len(source):
                raise OSError("only part of the file was written")
