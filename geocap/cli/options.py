"""The options that several commands share. Values stay as typed: the settings check them."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from geocap.cli.messages import remember_format

model_option = click.option(
    "--model",
    metavar="FILE",
    help="A model made by `geocap train`.  [default: the one that ships with geocap]",
)
backbone_option = click.option(
    "--backbone",
    metavar="FOLDER",
    envvar="GEOCAP_BACKBONE",
    show_envvar=True,
    help="A folder that holds the backbone's weights, for a machine that cannot download them.",
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Where the model runs.",
)
beam_option = click.option(
    "--beam",
    type=click.IntRange(min=1),
    metavar="N",
    help="Captions kept during beam search.  [default: the model's]",
)
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Processor cores to use.  [default: all]",
)
overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace an existing output. In a GeoPackage, only geocap's layers are replaced.",
)
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show only warnings and errors.")
progress_option = click.option(
    "--progress",
    type=click.Choice(["bar", "json"]),
    default="bar",
    show_default=True,
    callback=remember_format,
    help="json writes progress and messages to standard error as JSON Lines, for other programs.",
)
bidx_option = click.option(
    "--bidx",
    metavar="R,G,B",
    help="The red, green and blue bands, counted from 1.  [default: from the file's tags]",
)
crs_option = click.option(
    "--crs", metavar="CRS", help="The CRS of scenes that carry none, such as EPSG:32633."
)
tile_size_option = click.option(
    "--tile-size",
    metavar="SIZE",
    help="A tile's side, as 80m or as 256px of the scene.  [default: from the resolution]",
)
nouns_option = click.option(
    "--nouns",
    metavar="all|caption|LIST",
    help="Map every noun, those that each tile's caption names, or a list such as road,water.  "
    "[default: all]",
)
masks_option = click.option(
    "--masks",
    type=click.Choice(["grounded", "decoder"]),
    help="Noun attention, or the paper's binarized attention, which finds only the caption's "
    "nouns.  [default: grounded]",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work on the Dask cluster at this address, such as tcp://127.0.0.1:8786.",
)


def imagery_options(command: Callable[..., None]) -> Callable[..., None]:
    """How imagery is read."""
    return tile_size_option(bidx_option(crs_option(command)))


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Which model runs, and on what."""
    return model_option(backbone_option(device_option(beam_option(jobs_option(command)))))


def chosen(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, so that the settings' own defaults stand for the rest."""
    return {name: value for name, value in given.items() if value is not None}
