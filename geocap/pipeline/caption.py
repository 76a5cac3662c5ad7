"""`geocap.caption`: images to a table, from Python."""

from collections.abc import Sequence
from typing import Unpack

import geopandas
import pandas as pd

from geocap.imagery.sources import Scene
from geocap.output.table import FOOTPRINT, FOOTPRINT_CRS, Row, footprints
from geocap.pipeline.caption_job import CaptionJob, CaptionSettings
from geocap.pipeline.progress import ProgressCallback, Reporter
from geocap.pipeline.settings import FilePath, JobKeywords


def caption(
    images: Scene | Sequence[Scene],
    out: FilePath | None = None,
    *,
    top: int = 1,
    zoom: int | None = None,
    progress: ProgressCallback | None = None,
    **settings: Unpack[JobKeywords],
) -> pd.DataFrame:
    """Caption each image as one tile, and say what share of it each noun covers.

    Args:
        images: Images, folders, archives, MBTiles, open rasterio datasets or arrays. An array
            with four axes is a stack of images.
        out: A .csv, .jsonl, .parquet or .gpkg to write as well. With one, a broken job can be
            resumed.
        top: How many captions to give for each image.
        zoom: The level to read of a pyramid, in place of the one that suits the model.
        progress: Called with the number of images done, and their total.
        settings: The other options of `geocap caption`, with underscores. `model` may be a
            loaded model.

    Returns:
        A row for each image: a GeoDataFrame in WGS 84 if any of them has a footprint.

    Raises:
        GeocapError: One of its subclasses. An image that cannot be read raises nothing: its
            row has an `error`.
    """
    job = CaptionJob(
        images, out, CaptionSettings(top=top, zoom=zoom, **settings), Reporter(progress)
    )
    rows: list[Row] = []
    if out is None:
        rows += job.rows()
    else:
        job.write(keep=rows)
    numbers = {name: kind for name, kind in job.table.fields.items() if kind is not str}
    frame = pd.DataFrame(job.table.columns(rows)).astype(numbers)
    if any(row[FOOTPRINT] for row in rows):
        return geopandas.GeoDataFrame(frame, geometry=footprints(rows), crs=FOOTPRINT_CRS)
    return frame
