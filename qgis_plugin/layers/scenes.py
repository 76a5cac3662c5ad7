"""Turn raster layers into scenes and options for the command line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProcessingFeedback

from ..engine.child import check_cancel
from .export import Exporter
from .imagery import Imagery, crs_text, wkt

# The formats that geocap's own GDAL reads, by the names of the drivers that QGIS may use for them.
_READABLE = {
    "BMP", "EHdr", "ENVI", "GIF", "GPKG", "GTiff", "HFA", "JP2ECW", "JP2KAK", "JP2MrSID",
    "JP2OpenJPEG", "JPEG", "MBTiles", "NITF", "PNG", "VRT", "WEBP",
}  # fmt: skip
_REMOTE = "/vsicurl/"


@dataclass(frozen=True)
class Scenes:
    paths: list[str]
    options: list[str]


def scenes_of(
    layers: Sequence[Imagery], exporter: Exporter, folder: Path, feedback: QgsProcessingFeedback
) -> Scenes:
    """Files go as they are where options can say the rest, and otherwise inside a small VRT."""
    options = []
    if len({layer.bands for layer in layers}) == 1 and layers[0].bands:
        options.append("--bidx=" + ",".join(map(str, layers[0].bands)))
        layers = [replace(layer, bands=()) for layer in layers]
    assigned = {crs_text(layer.crs) for layer in layers if not layer.provider.crs().isValid()}
    crs_is_option = len(assigned) == 1 and "" not in assigned
    if crs_is_option:
        options.append(f"--crs={assigned.pop()}")

    paths = []
    for index, layer in enumerate(layers):
        check_cancel(feedback)
        own_folder = folder / str(index)
        crs_holds = layer.crs == layer.provider.crs() or (crs_is_option and _crs_is_added(layer))
        if not geocap_reads(layer):
            pieces = exporter.export(layer, own_folder / "pieces")
            if layer.bands or layer.nodata is not None:
                paths += [_as_set_in_qgis(layer, piece, own_folder) for piece in pieces]
            else:  # thousands of names would not fit on a command line
                paths += [str(own_folder / "pieces")] if len(pieces) > 1 else pieces
        elif crs_holds and not layer.bands and layer.nodata is None:
            paths.append(_absolute(layer).removeprefix(_REMOTE))
        else:
            paths.append(_as_set_in_qgis(layer, _absolute(layer), own_folder))
    if not paths:
        raise QgsProcessingException("The chosen place is outside the imagery. Choose another.")
    return Scenes(paths, options)


def geocap_reads(layer: Imagery) -> bool:
    if layer.provider.name() == "gdal" and layer.source.startswith(f"{_REMOTE}http"):
        return True
    driver = gdal.IdentifyDriver(layer.source) if layer.is_file else None
    return driver is not None and driver.ShortName in _READABLE


def _absolute(layer: Imagery) -> str:
    return str(Path(layer.source).absolute()) if layer.is_file else layer.source


def _crs_is_added(layer: Imagery) -> bool:
    return bool(layer.crs.isValid() and not layer.provider.crs().isValid())


def _as_set_in_qgis(layer: Imagery, source: str, folder: Path) -> str:
    path = folder / f"{Path(source.partition('?')[0]).name}.vrt"
    if path.exists():  # a new one would look to geocap like changed imagery
        return str(path)
    colours = dict(zip(("red", "green", "blue"), layer.bands))
    if layer.bands and layer.alpha_band and layer.alpha_band not in layer.bands:
        colours["alpha"] = layer.alpha_band
    options = ["-of", "VRT"]
    for band in colours.values():
        options += ["-b", str(band)]
    if colours:
        options += ["-colorinterp", ",".join(colours)]
    if layer.crs.isValid() and layer.crs != layer.provider.crs():
        options += ["-a_srs", wkt(layer.crs)]
    if layer.nodata is not None:
        options += ["-a_nodata", repr(layer.nodata)]
    folder.mkdir(exist_ok=True)
    if gdal.Translate(str(path), source, options=options) is None:
        raise QgsProcessingException(f"{layer.name} cannot be read: {gdal.GetLastErrorMsg()}")
    return str(path)
