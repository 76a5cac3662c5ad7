"""`geocap caption`."""

import sys
from typing import Any

import click

from geocap.cli import options
from geocap.cli.messages import PARTLY_FAILED, reporting
from geocap.cli.startup import heavy_imports


@click.command(short_help="Images, folders and archives of tiles to a table.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--out",
    "-o",
    metavar="FILE",
    help="The .csv, .jsonl, .parquet or .gpkg to write.  [default: JSON Lines on standard output]",
)
@click.option("--top", type=int, metavar="K", help="Captions for each image.  [default: 1]")
@click.option(
    "--zoom",
    type=int,
    metavar="Z",
    help="The level to read of a pyramid.  [default: the one that suits the model]",
)
@options.imagery_options
@options.model_options
@options.scheduler_option
@options.overwrite_option
@options.quiet_option
@options.progress_option
def command(
    paths: tuple[str, ...], out: str | None, quiet: bool, progress: str, **given: Any
) -> None:
    """Caption each image as one tile, and say what share of it each noun covers.

    A PATH is a JPEG, PNG, TIFF, WebP or JPEG 2000 image, a folder, a z/x/y tile tree, a .zip or
    .tar(.gz) archive, or an MBTiles file. With --out, a job that is broken off goes on where it
    stopped. For a large scene, use `geocap run`.

    \b
    Examples:
      geocap caption tile.jpg --top 3
      geocap caption tiles.zip --out captions.csv
      geocap caption city.mbtiles --zoom 18 --out captions.gpkg
    """
    with heavy_imports():
        from geocap.output.table import write_json_lines
        from geocap.pipeline.caption_job import CaptionJob, CaptionSettings

    settings = CaptionSettings(**options.chosen(given))
    with reporting(quiet, progress) as reporter:
        job = CaptionJob(paths, out, settings, reporter)
        if out is None:
            write_json_lines(sys.stdout, job.rows())
        else:
            job.write()
            reporter.note(f"Wrote {out}")
    if job.tally.failed:
        raise SystemExit(PARTLY_FAILED)
