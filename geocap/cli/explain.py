"""`geocap explain`."""

from typing import Any

import click

from geocap.cli import options
from geocap.cli.messages import reporting
from geocap.cli.startup import heavy_imports


@click.command(short_help="Show where each word of a caption looked.")
@click.argument("image")
@click.option("--out", "-o", metavar="FILE", required=True, help="The .png or .html to write.")
@click.option("--at", metavar="X,Y", help="A point in a scene, whose tile is explained.")
@click.option("--at-crs", metavar="CRS", help="The CRS of --at.  [default: the scene's]")
@options.masks_option
@options.imagery_options
@options.model_options
@options.overwrite_option
@options.quiet_option
@options.progress_option
def command(image: str, out: str, quiet: bool, progress: str, **given: Any) -> None:
    """Caption one tile, and show its regions, each word's attention and the masks.

    The caption is printed. In the HTML page, pointing at a word lights up where it looked.

    \b
    Examples:
      geocap explain tile.jpg --out tile.png
      geocap explain scene.tif --at 541030,4977950 --out tile.html
    """
    with heavy_imports():
        from geocap.pipeline.explain import explain

    with reporting(quiet, progress) as reporter:
        explanation = explain(image, out, **options.chosen(given))
        reporter.note(f"Wrote {out}")
    click.echo(explanation.captions[0].text)
