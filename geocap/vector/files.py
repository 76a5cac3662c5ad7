"""Read the user's polygons: an area of interest, or zones."""

import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from geocap.errors import VectorError

_LAYER_MARK = "|layername="  # as QGIS writes it
_POLYGON_KINDS = re.compile("Polygon|Surface|Unknown|Collection")
_ZIPPED = re.compile(r"(?i)(?!__MACOSX).*?\.((shp|kml|gpkg|geojson|fgb|gml|tab)$|gdb(?=/))")


def vector_path(source: str | os.PathLike[str]) -> Path:
    """The file in `FILE` or `FILE|layername=NAME`."""
    return Path(os.fspath(source).partition(_LAYER_MARK)[0]).expanduser()


def gdal_address(path: Path) -> str:
    """A local file's name for pyogrio, which would take a "!" or ";" in it for part of a URL."""
    if not re.search("[!;]", str(path)):
        return str(path)
    if path.suffix.lower() == ".gpkg":  # through /vsi, SQLite would miss the write-ahead log
        return 'GPKG:"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", str(path)))
    return f"/vsisubfile/0,{path}"


def read_areas(source: Any, read: Callable[[str, str], Any] | None = None) -> Any:
    """A GeoDataFrame from a vector file, a GeoDataFrame or a GeoSeries. Its CRS may be None.

    `read` takes GDAL's address of a file and a layer's name. Without it, no fields are read.
    """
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
        # GDAL remarks on what it mends or drops and no area needs: open rings, measures and ids.
        with warnings.catch_warnings(action="ignore"):
            address, layer = _polygon_layer(path, os.fspath(source).partition(_LAYER_MARK)[2])
            areas = read(address, layer) if read else read_layer(address, layer, columns=[])
    except UnicodeDecodeError as error:
        raise VectorError(
            f"The fields of {path} hold text that is not {error.encoding.upper()}. Save it again "
            "as UTF-8, or for a shapefile, name its true encoding in its .cpg file."
        ) from error
    except (DataLayerError, DataSourceError, ImportError, OSError, ValueError, BadZipFile) as error:
        reason = str(error).split(";")[0].rstrip(".")
        raise VectorError(
            f"{path} cannot be read as polygons ({reason}). Save it as a GeoPackage."
        ) from error
    if not isinstance(areas, geopandas.GeoDataFrame):
        raise VectorError(f"The layer {layer} of {path} has no geometry. Name one with polygons.")
    return areas


def read_layer(address: str, layer: str, **options: Any) -> Any:
    from pyogrio import read_dataframe

    # "fix" closes the open rings that some programs write.
    return read_dataframe(address, layer=layer, on_invalid="fix", **options)


def _polygon_layer(path: Path, named: str) -> tuple[str, str]:
    """The address and name of the layer that is named, or else of the only one for polygons."""
    from pyogrio import list_layers

    found = [
        (address, str(name))
        for address in _addresses(path)
        for name, kind in list_layers(address)
        if (name.lower() == named.lower() if named else _POLYGON_KINDS.search(kind or ""))
    ]
    if not found and named:
        raise VectorError(f"{path} has no layer named {named}. Check the name.")
    if not found:
        raise VectorError(f"{path} holds no polygons. Give a file that does.")
    if len(found) > 1 and named:
        raise VectorError(f"{path} has several layers named {named}. Save one in its own file.")
    if len(found) > 1:
        raise VectorError(
            f"{path} has several layers: {', '.join(name for _, name in found)}. Name one, as in "
            f'"{path}{_LAYER_MARK}{found[0][1]}".'
        )
    return found[0]


def _addresses(path: Path) -> list[str]:
    """GDAL does not look into a KMZ file, nor below the top of a zipped folder."""
    if path.suffix.lower() not in (".zip", ".kmz"):
        return [gdal_address(path)]
    with ZipFile(path) as archive:
        members = dict.fromkeys(m[0] for m in map(_ZIPPED.match, archive.namelist()) if m)
    return [f"/vsizip/{path}/{member}" for member in members] or [str(path)]
