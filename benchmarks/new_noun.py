"""Teach the shipped model a noun that it lacks, from 200 of RSICD's captioned tiles.

    python -m benchmarks.new_noun RSICD_FOLDER WORK_FOLDER

Half of the tiles name a railway. The new model is then tried on RSICD's val split.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import python
from geocap.model.lexicon import Lexicon
from geocap.model.loading import load_model
from geocap.training.dataset import Example, load_dataset

LEXICON = '[nouns]\nrailway = ["rail", "railroad", "train"]\n'
FOUND_SHARE = 0.02


def main(rsicd: Path, work: Path) -> None:
    work.mkdir()
    (work / "nouns.toml").write_text(LEXICON)
    lexicon, dataset = Lexicon.read(work / "nouns.toml"), load_dataset(rsicd)

    def some(split: str, named: bool) -> list[Example]:
        examples = dataset.split(split).examples
        alike = [e for e in examples if any(map(lexicon.nouns_in, e.captions)) == named]
        return [alike[i] for i in np.random.default_rng(0).permutation(len(alike))[:100]]

    with (work / "captions.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [
            (example.image.resolve(), caption)
            for example in some("train", True) + some("train", False)
            for caption in example.captions
        ]
        csv.writer(file).writerows([("image", "caption"), *rows])
    out = work / "railway.safetensors"
    started = time.perf_counter()
    options = ("--init", "default", "--lexicon", work / "nouns.toml", "--out", out, "--quiet")
    python("-m", "geocap", "train", work / "captions.csv", *options)()
    print(f"Trained in {time.perf_counter() - started:.0f} s")

    before, after = load_model(), load_model(out)
    for named in (True, False):
        tiles = np.stack([example.read_image() for example in some("val", named)])
        old, new = (np.stack([r.scores.argmax(0) for r in m.read(tiles)]) for m in (before, after))
        found = (new == after.nouns.index("railway")).mean((1, 2)) >= FOUND_SHARE
        print(
            f"{len(tiles)} tiles that name {'a' if named else 'no'} railway: it is mapped in "
            f"{found.mean():.0%}, and {(old == new).mean():.0%} of the ground keeps its noun"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
