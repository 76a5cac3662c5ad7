"""Read the user's polygons: an area of interest, or zones."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.errors import VectorError

_LAYER_MARK = "|layername="  # as QGIS writes it
_POLYGON_KINDS = re.compile("Polygon|Surface|Unknown|Collection")


def vector_path(source: str | os.PathLike[str]) -> Path:
    """The file in `FILE` or `FILE|layername=NAME`."""
    return Path(os.fspath(source).partition(_LAYER_MARK)[0]).expanduser()


def read_areas(source: Any) -> Any:
    """A GeoDataFrame from a vector file, a GeoDataFrame or a GeoSeries. Its CRS may be None."""
    import geopandas  # takes most of a second, which a run with no --aoi need not pay
    from pyogrio.errors import DataLayerError, DataSourceError

    if isinstance(source, geopandas.GeoDataFrame):
        return source
    if isinstance(source, geopandas.GeoSeries):
        return geopandas.GeoDataFrame(geometry=source)
    if not isinstance(source, str | os.PathLike):
        raise VectorError(f"Give a vector file or a GeoDataFrame, not a {type(source).__name__}.")
    path = vector_path(source)
    if not path.exists():
        raise VectorError(f"{path} does not exist. Check the name.")
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return geopandas.read_parquet(path)
        layer = polygon_layer(source)
        # "fix" closes the open rings that some programs write.
        areas = geopandas.read_file(path, layer=layer, on_invalid="fix")
    except (DataLayerError, DataSourceError, ImportError, OSError, ValueError) as error:
        reason = str(error).split(";")[0].rstrip(".")
        raise VectorError(
            f"{path} cannot be read as polygons ({reason}). Save it as a GeoPackage."
        ) from error
    if not isinstance(areas, geopandas.GeoDataFrame):
        raise VectorError(f"The layer {layer} of {path} has no geometry. Name one with polygons.")
    return areas


def polygonal(geometries: Any) -> NDArray[np.object_]:
    """The valid, flat, polygonal part of each geometry; an empty polygon where there is none."""
    areas: NDArray[np.object_] = shapely.force_2d(np.array(geometries, dtype=object))
    areas[shapely.is_missing(areas)] = shapely.Polygon()
    broken = ~shapely.is_valid(areas)
    areas[broken] = shapely.make_valid(areas[broken], method="structure", keep_collapsed=False)
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    for place in np.flatnonzero(~np.isin(shapely.get_type_id(areas), kinds)):
        parts = shapely.get_parts(areas[place])
        parts = parts[shapely.area(parts) > 0]
        areas[place] = shapely.union_all(polygonal(parts)) if len(parts) else shapely.Polygon()
    return areas


def polygon_layer(source: str | os.PathLike[str]) -> str:
    """The layer that is named, or else the file's only one that can hold polygons."""
    from pyogrio import list_layers

    if named := os.fspath(source).partition(_LAYER_MARK)[2]:
        return named
    path = vector_path(source)
    names = [name for name, kind in list_layers(path) if _POLYGON_KINDS.search(kind or "")]
    if not names:
        raise VectorError(f"{path} holds no polygons. Give a file that does.")
    if len(names) > 1:
        raise VectorError(
            f"{path} has several layers: {', '.join(names)}. Name one, as in "
            f'"{path}{_LAYER_MARK}{names[0]}".'
        )
    return str(names[0])
