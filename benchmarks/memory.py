"""Peak memory and time of `geocap run` as the area grows tenfold.

    python benchmarks/memory.py SCENE [--side 20000] [--kind tiled|striped] [--jobs N]

SCENE is repeated, mirrored, to fill two synthetic scenes: one `--side` pixels a side, and one a
tenth of its area. "tiled" is a tiled GeoTIFF at 0.35 m; "striped" is a striped one at 3 cm with no
overviews. Exits with 1 if memory passes 2 GB or grows by over a quarter, or if the processor's time
for each tile grows by over a quarter.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyogrio
import rasterio
from affine import Affine
from rasterio.windows import Window

PIXEL_M = {"tiled": 0.35, "striped": 0.03}
MAX_BYTES, MAX_GROWTH = 2e9, 1.25
_ROWS = 256


@dataclass(frozen=True)
class Measure:
    tiles: int
    peak_bytes: int
    wall_s: float
    processor_s: float


def write_scene(source: Path, path: Path, side: int, kind: str) -> None:
    with rasterio.open(source) as opened:
        pixels = opened.read((1, 2, 3))
    rows, columns = (np.pad(np.arange(n), (0, side), "symmetric")[:side] for n in pixels.shape[1:])
    transform = Affine(PIXEL_M[kind], 0, 500_000, 0, -PIXEL_M[kind], 5_000_000)
    layout = {"tiled": kind == "tiled", "compress": "deflate", "zlevel": 1, "bigtiff": "yes"}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, "EPSG:32633", transform, "uint8", **layout
    ) as scene:
        for top in range(0, side, _ROWS):
            band = pixels[:, rows[top : top + _ROWS]][:, :, columns]
            scene.write(band, window=Window(0, top, side, band.shape[1]))


def measure(scene: Path, options: list[str]) -> Measure:
    """Run the command, sampling the resident memory of it and all its children."""
    out = scene.with_suffix(".gpkg")
    command = [sys.executable, "-m", "geocap", "run", str(scene), f"--out={out}", "-q", *options]
    started, peak_bytes, processor_s = time.monotonic(), 0, 0.0
    with subprocess.Popen(command) as run:
        process = psutil.Process(run.pid)
        while run.poll() is None:
            with suppress(psutil.Error):  # a process may end between two looks
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(one.memory_info().rss for one in family))
                processor_s = sum(process.cpu_times()[:4])
            time.sleep(0.05)
    if run.returncode:
        sys.exit(f"geocap run ended with status {run.returncode}")
    wall_s = time.monotonic() - started
    return Measure(
        pyogrio.read_info(out, layer="tiles")["features"], peak_bytes, wall_s, processor_s
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", type=Path, help="an 8-bit RGB scene to repeat")
    parser.add_argument("--side", type=int, default=20_000)
    parser.add_argument("--kind", choices=PIXEL_M, default="tiled")
    parser.add_argument("--jobs")
    given = parser.parse_args()

    measures = []
    print(f"{'side (px)':>9} {'tiles':>7} {'peak (MB)':>9} {'wall (s)':>9} {'processor (s)':>13}")
    # The tiny scene comes first, to fill the caches: filling them takes memory and time once.
    for side in (256, round(given.side / 10**0.5), given.side):
        with tempfile.TemporaryDirectory() as folder:
            write_scene(given.scene, scene := Path(folder, "scene.tif"), side, given.kind)
            measures.append(one := measure(scene, ["--jobs", given.jobs] if given.jobs else []))
        print(
            f"{side:>9,} {one.tiles:>7,} {one.peak_bytes / 1e6:>9,.0f} {one.wall_s:>9.1f} "
            f"{one.processor_s:>13.1f}"
        )
    _, small, large = measures
    memory = large.peak_bytes / small.peak_bytes
    per_tile = (large.processor_s / large.tiles) / (small.processor_s / small.tiles)
    print(f"Tenfold area: {memory:.2f} times the memory, {per_tile:.2f} times the time per tile")
    sys.exit(large.peak_bytes > MAX_BYTES or max(memory, per_tile) > MAX_GROWTH)


if __name__ == "__main__":
    main()
