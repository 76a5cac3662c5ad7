"""GeoJSON, as RFC 7946 has it, from a layer of the GeoPackage that every run builds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geocap.errors import SettingsError
from geocap.output.geopackage import Layer, read_features
from geocap.vector.degrees import ToDegrees, in_degrees


def check_on_earth(crs_wkt: str | None, areas: Sequence[Any]) -> None:
    """Refuse areas, given in the CRS, that have no place in WGS 84."""
    if not np.isfinite(_to_degrees(crs_wkt)(*shapely.get_coordinates(areas).T)).all():
        raise SettingsError(
            "GeoJSON is always in WGS 84, and the scene reaches off the Earth. Write a .gpkg or "
            ".fgb, or map a part of it with --bounds."
        )


def write_geojson(package: Path, layer: Layer, path: Path, description: str) -> None:
    to_degrees = _to_degrees(layer.crs_wkt)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(
            f'{{"type": "FeatureCollection", "name": {json.dumps(layer.name)}, '
            f'"description": {json.dumps(description)}, "features": ['
        )
        separator = "\n"
        for geometries, rows in read_features(package, layer.name, list(layer.fields)):
            texts = shapely.to_geojson(in_degrees(geometries, to_degrees))
            for geometry, row in zip(texts, rows, strict=True):
                properties = {
                    name: None if value is None else kind(value)
                    for (name, kind), value in zip(layer.fields.items(), row, strict=True)
                }
                file.write(
                    f'{separator}{{"type": "Feature", "properties": {json.dumps(properties)}, '
                    f'"geometry": {geometry}}}'
                )
                separator = ",\n"
        file.write("\n]}\n")


def _to_degrees(crs_wkt: str | None) -> ToDegrees:
    try:
        return Transformer.from_crs(CRS(crs_wkt or ""), "OGC:CRS84", always_xy=True).transform
    except ProjError as error:
        raise SettingsError(
            "GeoJSON is always in WGS 84, and the scene has no CRS that leads there. Write a .gpkg "
            "or .fgb, or give --crs."
        ) from error
