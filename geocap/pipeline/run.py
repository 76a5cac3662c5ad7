"""`geocap.run`: the main job, from Python."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

import geopandas

from geocap.imagery.sources import Scene
from geocap.output.layers import MASKS, TILES
from geocap.pipeline.destinations import Destinations
from geocap.pipeline.mapping import prepare
from geocap.pipeline.progress import ProgressCallback, Reporter
from geocap.pipeline.settings import FilePath, RunKeywords, RunSettings
from geocap.vector.files import gdal_address


class Result(NamedTuple):
    """The two layers of a run, in the first scene's CRS."""

    masks: geopandas.GeoDataFrame
    tiles: geopandas.GeoDataFrame


def run(
    scenes: Scene | Sequence[Scene],
    out: FilePath | None = None,
    *,
    raster: FilePath | None = None,
    preview: FilePath | None = None,
    progress: ProgressCallback | None = None,
    **settings: Unpack[RunKeywords],
) -> Result:
    """Caption each tile of the scenes, and map the nouns as polygons.

    Args:
        scenes: Paths, folders, URLs, open rasterio datasets or arrays.
        out: A .gpkg, .fgb or .geojson to write as well. With one, a broken run can be resumed.
        raster: A GeoTIFF of the nouns to write.
        preview: A PNG of the imagery with its polygons to write.
        progress: Called with the number of tiles done, and their total.
        settings: The options of `geocap run`, with underscores, such as `min_area=10`. `model`
            may be a loaded model, and `aoi` a GeoDataFrame.

    Raises:
        GeocapError: One of its subclasses. A corrupt part of a scene raises nothing: it is
            recorded in `tiles.error`.
    """
    checked = RunSettings(**settings)
    with tempfile.TemporaryDirectory(prefix="geocap-") as folder:
        destinations = Destinations.of(out or Path(folder, "masks.gpkg"), raster, preview)
        with (
            prepare(scenes, destinations, checked, Reporter(progress)) as job,
            job.build() as (package, _),
        ):
            layers = [
                geopandas.read_file(gdal_address(package), layer=layer) for layer in (MASKS, TILES)
            ]
            return Result(*(layer.set_crs(job.crs, allow_override=True) for layer in layers))
