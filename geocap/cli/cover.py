"""`geocap cover`."""

import io

import click

from geocap.cli.messages import reporting
from geocap.cli.options import overwrite_option, progress_option, quiet_option
from geocap.cli.startup import heavy_imports


@click.command()
@click.argument("result")
@click.option(
    "--zones",
    metavar="FILE",
    help='Polygons in any CRS and vector format. "FILE|layername=NAME" picks a layer.  '
    "[default: the whole result]",
)
@click.option("--zones-crs", metavar="CRS", help="For zones that carry no CRS, or a wrong one.")
@click.option(
    "--out", "-o", metavar="FILE", help="A .csv or a .gpkg.  [default: CSV on standard output]"
)
@overwrite_option
@quiet_option
@progress_option
def command(
    result: str,
    zones: str | None,
    zones_crs: str | None,
    out: str | None,
    overwrite: bool,
    quiet: bool,
    progress: str,
) -> None:
    """Give the area and share of each noun in each zone.

    RESULT is a file that `geocap run` wrote. Each zone keeps its fields, and gets the square
    metres and the percentage of each noun, and of unmapped, nodata and failed ground.

    \b
    Examples:
      geocap cover masks.gpkg --zones parcels.shp --out cover.csv
      geocap cover masks.gpkg
    """
    with heavy_imports():
        from geocap.output.cover_table import write_csv
        from geocap.pipeline.cover import cover

    with reporting(quiet, progress) as reporter:
        table = cover(
            result, zones, out, zones_crs=zones_crs, overwrite=overwrite, progress=reporter
        )
        if out is not None:
            reporter.note(f"Wrote {len(table):,} row(s) to {out}.")
    if out is None:
        text = io.StringIO()
        write_csv(table, text)
        click.echo(text.getvalue().encode(), nl=False)  # UTF-8, whatever the locale
