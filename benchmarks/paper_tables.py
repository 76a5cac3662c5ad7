"""Rebuild the tables of the structured attention paper on UCM, beside its published figures.

    python -m benchmarks.paper_tables UCM_FOLDER WORK_FOLDER [--epochs 100] [--only NAME ...]

Each model and score is kept in WORK_FOLDER, so a broken run goes on where it stopped. Captions are
scored on the test split, and the paper's masks on val, which has labels.
"""

import argparse
import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import seconds
from geocap.cli.messages import reporting
from geocap.model.encoder import Encoder
from geocap.model.loading import load_model
from geocap.pipeline.settings import RunSettings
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


class Tables:
    def __init__(self, ucm: Path, work: Path, epochs: int) -> None:
        self.ucm, self.work, self.epochs = ucm, work, epochs
        self.dataset = load_dataset(ucm)

    def model(self, name: str, seed: int) -> Path:
        path = self.work / f"{name}-{self.epochs}-{seed}.safetensors"
        if not path.exists():
            options = {"frozen": True, "epochs": self.epochs, "noun_epochs": 1, "seed": seed}
            recipe = adjusted("structured", options | ROWS[name][0])
            with reporting() as reporter:
                train(Training(datasets=[self.ucm], out=path, recipe=recipe), reporter)
        return path

    def scores(self, model: Path, beam: int | None = None) -> list[float]:
        """BLEU-4, METEOR, ROUGE-L, CIDEr-D and the masks' mIoU."""
        path = model.with_suffix(f".beam-{beam}.json")
        if not path.exists():
            settings = RunSettings(model=load_model(model), masks="decoder", beam=beam)
            with reporting(quiet=True) as reporter:
                both = {s: evaluate(self.dataset, s, settings, reporter) for s in ("test", "val")}
            path.write_text(json.dumps(both))
        both = json.loads(path.read_text())
        captions = [both["test"]["captions"][n] for n in ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")]
        return [*captions, both["val"]["masks"]["mIoU"]]

    def cost(self, name: str) -> str:
        path = self.model(name, 0)
        model, exact = load_model(path), load_model(path, exact=True)
        parts = Encoder(model.weights.encoder_config, None), model.weights.decoder
        parameters = sum(p.numel() for part in parts for p in part.parameters())
        tiles = np.stack([e.read_image()[:224, :224] for e in self.dataset.examples[::132]])
        with FlopCounterMode(display=False) as counter:
            exact.read(tiles)
        operations = counter.get_total_flops() / len(tiles)
        rate = len(tiles) / seconds(lambda: model.read(tiles), 3)
        return f"| {name} | {parameters / 1e6:.1f} | {operations / 1e9:.1f} | {rate:.1f} |"


def row(name: str, runs: Sequence[Sequence[float]], paper: tuple[float, float] | None) -> str:
    cells = [
        f"{statistics.mean(values):.1f}"
        + (f" ± {statistics.stdev(values):.1f}" if runs[1:] else "")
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
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=[*ROWS, "beams", "cost"])
    given = parser.parse_args()
    wanted = given.only or [*ROWS, "beams", "cost"]
    given.work.mkdir(exist_ok=True)
    tables = Tables(given.ucm, given.work, given.epochs)

    print("| Model | BLEU-4 | METEOR | ROUGE-L | CIDEr-D | mIoU | Paper: BLEU-4 / CIDEr-D |")
    print("|---" * 7 + "|")
    for name, (_, seeds, paper) in ROWS.items():
        if name in wanted:
            runs = [tables.scores(tables.model(name, seed)) for seed in seeds]
            print(row(name, runs, paper), flush=True)
    for beam, paper in BEAMS.items() if "beams" in wanted else ():
        print(row(f"beam {beam}", [tables.scores(tables.model("structured", 0), beam)], paper))
    if "cost" in wanted:
        print("\n| Model | Parameters (M) | GFLOP a tile | Tiles a second on one core |")
        print("|---" * 4 + "|", tables.cost("structured"), tables.cost("grid"), sep="\n")


if __name__ == "__main__":
    main()
