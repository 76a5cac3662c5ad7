"""`geocap train`."""

from pathlib import Path
from typing import Any

import click

from geocap.cli import options
from geocap.cli.messages import reporting
from geocap.cli.startup import heavy_imports
from geocap.training.settings import PRESETS, adjusted

_PATH = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command("train", short_help="Train a model on captioned images.")
@click.argument("datasets", metavar="DATASET...", nargs=-1, required=True, type=_PATH)
@click.option("--out", "-o", required=True, type=_PATH, help="The model to write, a .safetensors.")
@click.option("--images", type=_PATH, help="The folder of images.  [default: images/, or beside]")
@click.option("--lexicon", type=_PATH, help="A TOML file of nouns and the words that mean them.")
@click.option("--points", type=_PATH, help="A CSV of image, x, y and the noun at that pixel.")
@click.option(
    "--init",
    metavar="MODEL",
    is_flag=False,
    flag_value="default",
    help="Start from a model, and add to its words and nouns. `default` is the shipped one.",
)
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default="default",
    show_default=True,
    help="structured and soft are the two papers. The options below override a preset.",
)
@click.option("--encoder", metavar="NAME", help="Any timm backbone, such as resnet50.a1_in1k.")
@click.option("--frozen", is_flag=True, help="Do not fine-tune the backbone.")
@click.option("--attention", type=click.Choice(["structured", "grid"]), help="What words look at.")
@click.option("--regions", type=click.IntRange(1, 64), metavar="N", help="Regions in a tile.")
@click.option("--beta", type=float, help="Weight of the doubly stochastic regulariser.")
@click.option("--gamma", type=float, help="Weight of the attention variance regulariser.")
@click.option("--epochs", type=_COUNT, metavar="N", help="Passes over the captions.")
@click.option(
    "--critical-epochs", type=click.IntRange(min=0), metavar="N", help="Self-critical passes."
)
@click.option("--noun-epochs", type=_COUNT, metavar="N", help="Epochs of noun attention.")
@click.option(
    "--self-epochs", type=click.IntRange(min=0), metavar="N", help="Epochs of self-training."
)
@click.option("--labels/--no-labels", default=None, help="Use pixel labels.  [default: labels]")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="[default: 0]")
@options.beam_option
@options.backbone_option
@options.device_option
@options.jobs_option
@options.overwrite_option
@options.quiet_option
@options.progress_option
def command(
    datasets: tuple[Path, ...],
    preset: str,
    init: str | None,
    quiet: bool,
    progress: str,
    **given: Any,
) -> None:
    """Train a model on images with captions, and on pixel labels where there are any.

    A DATASET is a Karpathy or COCO JSON file, a CSV or JSON Lines file of image and caption, or a
    folder that holds one. After an interruption, the same command goes on from its last epoch.

    \b
    Examples:
      geocap train captions.csv --out mine.safetensors
      geocap train captions.csv --init default --lexicon nouns.toml --out more.safetensors
      geocap train ucm/ --preset structured --out paper.safetensors
    """
    with heavy_imports():
        from geocap.model.loading import default_model_path
        from geocap.training.train import Training, train

    start = None if init is None else default_model_path() if init == "default" else Path(init)
    names = ("out", "images", "lexicon", "points", "backbone", "device", "jobs", "overwrite")
    job = {name: given.pop(name) for name in names}
    recipe = adjusted(preset, given, from_trained=start is not None)
    with reporting(quiet, progress) as reporter:
        train(Training(datasets=datasets, recipe=recipe, init=start, **job), reporter)
