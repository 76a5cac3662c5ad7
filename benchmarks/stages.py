"""Where the time of a run goes, from a profile of it on one core."""

import cProfile
import pstats
from pathlib import Path

from click.testing import CliRunner

from geocap.cli import main

# Each stage is the time inside one function, given by its file and name.
STAGES = {
    "loading the model": ("loading.py", "load_model"),
    "reading": ("mosaic.py", "read"),
    "encoder and noun head": ("runtime.py", "forward"),
    "regions": ("regions.py", "selective_search"),
    "beam search": ("beam.py", "beam_search"),
    "blending and polygons": ("blocks.py", "map_block"),
}


def stage_seconds(scene: Path, out: Path) -> dict[str, float]:
    arguments = ["run", str(scene), "--out", str(out), "--jobs", "1", "--device", "cpu", "--quiet"]
    with cProfile.Profile() as profile:
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    functions = pstats.Stats(profile).stats  # type: ignore[attr-defined]
    inside = {(Path(file).name, name): times[3] for (file, _, name), times in functions.items()}
    stages = {stage: inside[function] for stage, function in STAGES.items()}
    whole = max(inside.values())
    return stages | {"joining, writing, the rest": whole - sum(stages.values())}
