"""A GPU against the same machine's processor: how fast `geocap run` is, and how alike the maps.

    python -m benchmarks.devices SCENE... [--tiles 5000]

The first scene is repeated to fill the one that is timed, as in benchmarks.speed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import geocap
from benchmarks.memory import write_scene
from benchmarks.speed import SAMPLE, TILE_PX, run, seconds
from geocap.pipeline.labelling import label_image
from geocap.vector.labels import NODATA

DEVICES = ("cpu", "cuda")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenes", type=Path, nargs="+", help="small enough to hold in memory")
    parser.add_argument("--tiles", type=int, default=5000)
    given = parser.parse_args()

    models = [geocap.load_model(device=device) for device in DEVICES]
    for scene in given.scenes:
        first, second = (label_image(scene, model).labels for model in models)
        same = np.mean(first == second, where=first != NODATA)
        print(f"{scene.name:<40} {same:6.1%} of pixels agree", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        side = round(given.tiles**0.5 * TILE_PX)
        write_scene(given.scenes[0], large := folder / "scene.tif", side, "tiled")
        for device in DEVICES:
            small_s, large_s = (seconds(run(scene, folder, device)) for scene in (SAMPLE, large))
            rate = given.tiles / large_s
            print(f"{device:<5} the sample in {small_s:.1f} s; {rate:.0f} tiles/s", flush=True)


if __name__ == "__main__":
    main()
