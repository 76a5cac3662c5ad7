"""`geocap run`."""

import re
from typing import Any

import click

from geocap.cli import options
from geocap.cli.messages import PARTLY_FAILED, reporting
from geocap.cli.startup import heavy_imports


class _Command(click.Command):
    """Also takes --bounds as four separate numbers, the way GDAL's tools do."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--bounds" in args:
            start = args.index("--bounds") + 1
            if all(map(_is_number, args[start : start + 4])):
                args[start : start + 4] = [" ".join(args[start : start + 4])]
        return super().parse_args(ctx, args)


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?,?", text, re.IGNORECASE) is not None


@click.command(cls=_Command, short_help="Scenes to polygons and captions.")
@click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
@click.option("--out", "-o", metavar="FILE", help="The .gpkg, .fgb or .geojson to write.")
@options.nouns_option
@options.masks_option
@click.option("--bounds", metavar="XMIN,YMIN,XMAX,YMAX", help="Map only this, in the scene's CRS.")
@click.option("--aoi", metavar="FILE", help="Map only inside these polygons, in any CRS.")
@click.option(
    "--min-area",
    type=float,
    metavar="M2",
    help="Smaller patches go to their neighbours.  [default: about 4]",
)
@click.option(
    "--simplify",
    type=float,
    metavar="METRES",
    help="How far an edge may move; 0 keeps pixel edges.  [default: 1.5 working pixels]",
)
@click.option("--preview", metavar="FILE.png", help="Also draw the scene with its polygons.")
@click.option("--raster", metavar="FILE.tif", help="Also write the nouns as a GeoTIFF.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@options.imagery_options
@options.model_options
@options.scheduler_option
@options.overwrite_option
@options.quiet_option
@options.progress_option
def command(
    scenes: tuple[str, ...],
    out: str | None,
    raster: str | None,
    preview: str | None,
    dry_run: bool,
    quiet: bool,
    progress: str,
    **given: Any,
) -> None:
    """Caption each tile of the scenes, and map the nouns as polygons.

    A SCENE is a raster file, a folder of them, or the URL of a cloud-optimized GeoTIFF. Scenes
    that touch or overlap are mapped as one. If a run is broken off, the same command goes on
    where it stopped.

    \b
    Examples:
      geocap run scene.tif --out masks.gpkg --preview masks.png
      geocap run sheets/ --out trees.gpkg --nouns tree --aoi district.shp
      geocap run worldview.tif --bidx 5,3,2 --dry-run
    """
    if out is None and not dry_run:
        raise click.UsageError("Name the output, as in --out masks.gpkg.")

    with heavy_imports():
        from geocap.pipeline.destinations import Destinations
        from geocap.pipeline.mapping import prepare
        from geocap.pipeline.settings import RunSettings

    settings = RunSettings(**options.chosen(given))
    destinations = Destinations.of(out, raster, preview)
    with reporting(quiet, progress) as reporter:
        with prepare(scenes, destinations, settings, reporter) as job:
            if dry_run:
                click.echo(job.describe())
                return
            with job.build() as (_, summary):
                pass
        written = ", ".join(map(str, destinations.paths))
        reporter.note(
            f"Wrote {summary.polygons.total():,} polygons and {summary.tiles:,} tiles: {written}"
        )
    if summary.failed_tiles:
        raise SystemExit(PARTLY_FAILED)
