"""`geocap run` against two yardsticks, in one run on the same cores.

    python -m benchmarks.speed SCENE [--tiles 1000] [--rounds 2]

SCENE is repeated, mirrored, to fill a GeoTIFF at 0.35 m. One tile's worth is 224 x 224 of its
pixels, so geocap's overlap counts against it. Run this on an idle machine.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import timm
import torch
from rasterio.windows import Window

from benchmarks.memory import write_scene
from benchmarks.naive import NaivePipeline
from benchmarks.stages import stage_seconds

TILE_PX, BATCH = 224, 16
SAMPLE = Path(__file__).parent.parent / "sample_tiles" / "scene.tif"


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median of the repeats."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def python(*arguments: object) -> Callable[[], object]:
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


def run(scene: Path, folder: Path, device: str = "cpu") -> Callable[[], object]:
    options = ("--out", folder / "masks.gpkg", "--overwrite", "--quiet", "--device", device)
    return python("-m", "geocap", "run", scene, *options)


@torch.inference_mode()
def resnet_rate() -> float:
    network = timm.create_model("resnet50").eval()
    network.to(memory_format=torch.channels_last)
    batch = torch.randn(BATCH, 3, TILE_PX, TILE_PX).contiguous(memory_format=torch.channels_last)
    return BATCH / seconds(lambda: network(batch), 9)


def naive_rate(scene: Path, side: int) -> float:
    pipeline = NaivePipeline()
    corners = np.random.default_rng(0).integers(0, side - TILE_PX, (25, 2))
    with rasterio.open(scene) as opened:

        def one(column: int, row: int) -> None:
            bands = opened.read(window=Window(column, row, TILE_PX, TILE_PX))
            pipeline.polygons(np.ascontiguousarray(bands.transpose(1, 2, 0)))

        times = [seconds(partial(one, *corner)) for corner in corners]
    return 1 / statistics.mean(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", type=Path, help="an 8-bit RGB scene of about 0.35 m")
    parser.add_argument("--tiles", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    side = round(given.tiles**0.5 * TILE_PX)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(given.scene, scene := folder / "scene.tif", side, "tiled")
        run(SAMPLE, folder)()  # fills the caches
        rounds = [
            (resnet_rate(), naive_rate(scene, side), given.tiles / seconds(run(scene, folder)))
            for _ in range(given.rounds)
        ]
        resnet, naive, whole = np.median(rounds, 0)
        print(f"(a) ResNet-50, batched   {resnet:6.1f} tiles/s")
        print(f"(b) the paper, naively   {naive:6.1f} tiles/s")
        print(f"(c) geocap run           {whole:6.1f} tiles/s")
        print(f"(c) is {whole / resnet:.2f} times (a), and {whole / naive:.2f} times (b)\n")

        imports = seconds(python("-c", "import torch, timm"), 3)
        print(f"geocap --help            {seconds(python('-m', 'geocap', '--help'), 5):6.2f} s")
        print(f"the sample scene         {seconds(run(SAMPLE, folder), 3):6.2f} s")
        print(f"import torch, timm       {imports:6.2f} s\n")

        print("One core's time for each tile's worth:")
        for stage, total in stage_seconds(scene, folder / "stages.gpkg").items():
            print(f"{stage:<24} {1000 * total / given.tiles:6.1f} ms")


if __name__ == "__main__":
    main()
