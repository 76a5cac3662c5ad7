"""Rebuild the tables of the structured attention paper on UCM, beside its published figures.

    python -m benchmarks.paper_tables UCM_FOLDER WORK_FOLDER [--rsicd FOLDER] [--epochs 100]

Each model and score is kept in WORK_FOLDER, so a broken run goes on where it stopped. Captions are
scored on the test split, and the paper's masks on val, which has labels. With --rsicd, one
more model is trained on RSICD, and scored on both of its held-out splits.
"""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import seconds
from geocap.cli.messages import reporting
from geocap.model.encoder import Encoder
from geocap.model.loading import load_model
from geocap.model.model import fit_to_tile
from geocap.pipeline.progress import Reporter
from geocap.pipeline.settings import RunSettings
from geocap.training.caption_scores import caption_scores
from geocap.training.dataset import load_dataset
from geocap.training.evaluate import evaluate
from geocap.training.settings import adjusted
from geocap.training.train import Training, train

# For each row: the options that differ from the frozen `structured` preset, the seeds, and the
# paper's BLEU-4 and CIDEr-D.
ROWS: dict[str, tuple[dict[str, Any], Sequence[int], tuple[float, float] | None]] = {
    "structured": ({}, (0, 1, 2), (71.49, 334.89)),
    "grid": ({"attention": "grid"}, (0, 1, 2), (66.02, 314.78)),
    "no-regulariser": ({"beta": 0.0, "gamma": 0.0}, (0,), (64.99, 302.06)),
    "doubly-stochastic-only": ({"gamma": 0.0}, (0,), (69.71, 329.62)),
    "variance-only": ({"beta": 0.0}, (0,), (68.21, 312.28)),
    "4-regions": ({"regions": 4}, (0,), (69.40, 328.23)),
    "12-regions": ({"regions": 12}, (0,), (70.75, 332.93)),
    "16-regions": ({"regions": 16}, (0,), (70.35, 338.80)),
    "soft-preset": ({"attention": "grid", "gamma": 0.0, "beam": 4}, (0,), None),
    "fine-tuned": ({"frozen": False}, (0,), (71.49, 334.89)),
}
BEAMS = {
    1: (65.51, 321.25),
    2: (70.11, 332.15),
    3: (70.71, 333.49),
    4: (71.42, 334.30),
    5: (71.49, 334.89),
    6: (71.54, 333.93),
}
RSICD = {"val": None, "test": (39.34, 170.31)}
COSTS = {"structured": "34.6 / 5.58 / 1.09", "grid": "34.6 / 7.02 / 1.16"}
PARTS = (*ROWS, "beams", "rsicd", "cost")
MEASURES = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "mIoU")

_dataset = cache(load_dataset)  # loading decodes every image, to check it


@dataclass(frozen=True)
class Tables:
    folder: Path
    work: Path
    epochs: int

    def model(self, name: str, seed: int) -> Path:
        path = self.work / f"{name}-{self.epochs}-{seed}.safetensors"
        if not path.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            options = {"frozen": True, "epochs": self.epochs, "noun_epochs": 0, "seed": seed}
            recipe = adjusted("structured", options | ROWS[name][0])
            with reporting() as reporter:
                train(Training(datasets=[self.folder], out=path, recipe=recipe), reporter)
        return path

    def kept(self, name: str, work: Callable[[], Any]) -> Any:
        path = self.work / f"{name}-{self.epochs}.json"
        if not path.exists():
            path.write_text(json.dumps(work()))
        return json.loads(path.read_text())

    def reports(self, name: str, seed: int, beam: int | None = None) -> Any:
        def work() -> dict[str, Any]:
            model, data = load_model(self.model(name, seed)), _dataset(self.folder)
            settings = RunSettings(model=model, masks="decoder", beam=beam, jobs=1)
            return {s: evaluate(data, s, settings, Reporter()) for s in ("test", "val")}

        return self.kept(f"{name}-seed-{seed}-beam-{beam}", work)

    def scores(
        self, name: str, seed: int, beam: int | None = None, split: str = "test"
    ) -> list[float]:
        """Scored from the kept sentences, so that the machine that trains needs no Java."""
        reports = self.reports(name, seed, beam)
        references = {e.image.name: e.captions for e in _dataset(self.folder).examples}
        images, sentences = zip(*reports[split]["sentences"], strict=True)
        scores = caption_scores(sentences, [references[image] for image in images], Reporter())
        scores |= reports["val"].get("masks", {})
        return [scores.get(measure, math.nan) for measure in MEASURES]

    def cost(self, name: str) -> str:
        path = self.model(name, 0)
        model, exact = load_model(path), load_model(path, device="cpu", exact=True)
        parts = Encoder(model.weights.encoder_config, None), model.weights.decoder
        parameters = sum(p.numel() for part in parts for p in part.parameters())
        examples = _dataset(self.folder).examples[::132]
        tiles = np.stack([fit_to_tile(example.read_image()) for example in examples])
        with FlopCounterMode(display=False) as counter:
            exact.read(tiles)
        products = counter.get_total_flops() / 2 / len(tiles)
        rate = len(tiles) / seconds(lambda: [model.caption(tile) for tile in tiles], 3)
        return f"{parameters / 1e6:.1f} | {products / 1e9:.1f} | {rate:.1f}, on {model.device.type}"


def row(name: str, runs: Sequence[Sequence[float]], paper: tuple[float, float] | None) -> str:
    cells = [
        f"{statistics.mean(values):.1f}"
        + (f" ± {statistics.stdev(values):.1f}" if runs[1:] else "")
        if not math.isnan(values[0])
        else ""
        for values in zip(*runs, strict=True)
    ]
    published = "{:.1f} / {:.1f}".format(*paper) if paper else ""
    return f"| {name} | {' | '.join(cells)} | {published} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ucm", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rsicd", type=Path)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--together", type=int, default=1, help="models to train at once")
    given = parser.parse_args()
    if "rsicd" in (given.only or ()) and not given.rsicd:
        parser.error("--only rsicd needs --rsicd FOLDER")
    wanted = given.only or PARTS
    tables = Tables(given.ucm, given.work, given.epochs)
    runs = [(name, seed) for name in ROWS if name in wanted for seed in ROWS[name][1]]
    beams = [("structured", 0, beam) for beam in BEAMS if "beams" in wanted]
    with get_context("spawn").Pool(given.together) as pool:
        pool.starmap(tables.reports, runs, 1)
        pool.starmap(tables.reports, beams, 1)

    print("| Model |", " | ".join(MEASURES), "| Paper: BLEU-4 / CIDEr-D |")
    print("|---" * 7 + "|")
    for name, (_, seeds, paper) in ROWS.items():
        if name in wanted:
            print(row(name, [tables.scores(name, seed) for seed in seeds], paper), flush=True)
    for name, seed, beam in beams:
        print(row(f"beam {beam}", [tables.scores(name, seed, beam)], BEAMS[beam]), flush=True)
    if given.rsicd and "rsicd" in wanted:
        rsicd = Tables(given.rsicd, given.work / "rsicd", given.epochs)
        for split, paper in RSICD.items():
            scores = rsicd.scores("structured", 0, split=split)
            print(row(f"RSICD {split}", [scores], paper), flush=True)
    if "cost" in wanted:
        print("\n| Model | Parameters (M) | Multiply-adds (G) | Images a second | Paper |")
        print("|---" * 5 + "|")
        for name, published in COSTS.items():
            measured = tables.kept(f"{name}-cost", partial(tables.cost, name))
            print(f"| {name} | {measured} | {published} |")


if __name__ == "__main__":
    main()
