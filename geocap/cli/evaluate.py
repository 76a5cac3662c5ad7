"""`geocap evaluate`."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from geocap.cli import options
from geocap.cli.messages import reporting
from geocap.cli.startup import heavy_imports


@click.command("evaluate", short_help="Score a model's captions and masks.")
@click.argument("dataset", type=click.Path(path_type=Path))
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test", "all"]),
    help="[default: test; all for a set with no captions]",
)
@click.option("--images", type=click.Path(path_type=Path), help="The folder of images.")
@options.nouns_option
@options.masks_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not tables.")
@click.option("--exact", is_flag=True, help="Run in float32, to see what int8 costs.")
@options.tile_size_option
@options.model_options
@options.quiet_option
@options.progress_option
def command(
    dataset: Path,
    split: str | None,
    images: Path | None,
    as_json: bool,
    exact: bool,
    quiet: bool,
    progress: str,
    **given: Any,
) -> None:
    """Score captions against a data set's references, and masks against its pixel labels.

    \b
    Examples:
      geocap evaluate ucm/ --split val
      geocap evaluate captions.csv --model mine.safetensors --json
    """
    with heavy_imports():
        from geocap.model.loading import load_model
        from geocap.pipeline.settings import RunSettings
        from geocap.training.dataset import load_dataset
        from geocap.training.evaluate import evaluate

    settings = RunSettings(**options.chosen(given))
    with reporting(quiet, progress) as reporter:
        checked = load_dataset(dataset, images)
        model = load_model(
            given["model"], device=settings.device, backbone=settings.backbone, exact=exact
        )
        report = evaluate(checked, split, replace(settings, model=model), reporter)
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    count = report["images"]
    yield f"{report['dataset']}, {report['split']}: {count:,} image{'s' * (count != 1)}"
    if report.get("captions"):
        yield from _table("Captions", {"all": report["captions"]})
    if masks := report.get("masks"):
        mean = {"IoU": masks["mIoU"], "whole_tile_IoU": masks["whole_tile_mIoU"]}
        yield from _table("Masks, %", masks["classes"] | {"mean (mIoU)": mean})
        if masks["merged_nouns"]:
            yield from _table("Where a caption names it, %", masks["merged_nouns"])
        yield from _table("Captions, %", {"with a false noun": masks["captions_with_false_noun"]})
        names = ("mean_score", "share_right", "calibration_error")
        yield from _table("Score, %", {"by area": {name: masks[name] for name in names}})


def _table(title: str, rows: Mapping[str, Mapping[str, float | None]]) -> Iterator[str]:
    columns = list(next(iter(rows.values())))
    lines = [[title, *(name.replace("_", " ") for name in columns)]]
    for label, row in rows.items():
        values = [row.get(name) for name in columns]
        lines.append(
            [label, *(f"{v:.1f}" if isinstance(v, float) else str(v or "") for v in values)]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    yield ""
    for first, *rest in lines:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
