"""Every way in, and every kind of scene, against `geocap run` on a plain tiled GeoTIFF.

    python -m benchmarks.interfaces SCENE [--tiles 100]

SCENE is repeated, mirrored, to fill a small and a large scene at 0.35 m, and every input is made
from those, so all the jobs of one size cover the same ground. `explain` reads one tile of it. Each
job is timed once, as a whole process on the processor. Run this on an idle machine.
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import geopandas
import rasterio
import rasterio.shutil
import shapely
from rasterio.vrt import WarpedVRT

from benchmarks.memory import write_scene
from benchmarks.speed import SAMPLE, TILE_PX, python, run, seconds
from geocap.model.cache import cache_dir
from geocap.output.plugin_zip import write_plugin_zip

SMALL_TILES = 4
ZOOM, FIRST_WEB_TILE = 18, (138_900, 76_250)  # Oslo, where such a tile is 77 m wide
PARCEL_M = 20

Jobs = Iterator[tuple[str, Callable[[], object]]]


def scene_jobs(scene: Path) -> Jobs:
    folder = scene.parent
    yield "`run`, tiled GeoTIFF", run(scene, folder)

    def copied(source: object, name: str, **options: object) -> Callable[[], object]:
        rasterio.shutil.copy(source, folder / name, **options)
        return run(folder / name, folder)

    yield "`run`, striped GeoTIFF", copied(scene, "striped.tif", compress="lzw")
    yield "`run`, JPEG", copied(scene, "scene.jpg")
    yield "`run`, JPEG 2000", copied(scene, "scene.jp2", driver="JP2OpenJPEG", quality=10)
    fine = f"vrt://{scene}?outsize=700%,700%&r=bilinear"
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    yield "`run`, 5 cm, no overviews", copied(fine, "fine.tif", **layout)
    with rasterio.open(scene) as opened, WarpedVRT(opened, crs="EPSG:4326") as warped:
        yield "`run`, EPSG:4326", copied(warped, "degrees.tif", tiled=True, compress="deflate")
        (left, bottom, right, top), crs = map(int, opened.bounds), opened.crs

    call = "import sys, geocap; geocap.run(sys.argv[1], device='cpu')"
    yield "`geocap.run`", python("-c", call, scene)
    if program := shutil.which("qgis_process.bin") or shutil.which("qgis_process"):
        yield "`geocap:run` in QGIS", plugin(program, scene)

    corners = product(range(left, right, PARCEL_M), range(bottom, top, PARCEL_M))
    parcels = [shapely.box(x, y, x + PARCEL_M, y + PARCEL_M) for x, y in corners]
    geopandas.GeoSeries(parcels, crs=crs).to_crs(4326).to_file(zones := folder / "zones.gpkg")
    cover = geocap("cover", folder / "masks.gpkg", "--zones", zones)
    yield f"`cover`, parcels of {PARCEL_M} m", cover
    at = f"--at={(left + right) / 2},{(bottom + top) / 2}"
    yield "`explain`", geocap("explain", scene, at, "-o", folder / "tile.png", "--device=cpu")


def tile_jobs(scene: Path) -> Jobs:
    folder = scene.parent
    with rasterio.open(scene) as opened:
        pixels = opened.read((3, 2, 1)).transpose(1, 2, 0)  # in OpenCV's order
    (tiles := folder / "tiles").mkdir()
    rows = ["image,caption"]
    with closing(sqlite3.connect(folder / "tiles.mbtiles")) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        for x, y in product(range(len(pixels) // TILE_PX), repeat=2):
            tile = pixels[y * TILE_PX :, x * TILE_PX :][:TILE_PX, :TILE_PX]
            cv2.imwrite(str(path := tiles / f"{x}_{y}.jpg"), cv2.resize(tile, (256, 256)))
            place = ZOOM, FIRST_WEB_TILE[0] + x, 2**ZOOM - 1 - FIRST_WEB_TILE[1] - y
            database.execute("INSERT INTO tiles VALUES (?, ?, ?, ?)", (*place, path.read_bytes()))
            rows.append(f"tiles/{path.name},Many trees stand beside a road.")
    (dataset := folder / "captions.csv").write_text("\n".join(rows))

    inputs = {kind: shutil.make_archive(str(tiles), kind, tiles) for kind in ("zip", "tar")}
    for kind, source in {"folder": tiles, **inputs, "MBTiles": folder / "tiles.mbtiles"}.items():
        out = folder / f"{kind}.csv"
        yield f"`caption`, {kind}", geocap("caption", source, "-o", out, "--device=cpu")
    call = "import sys, geocap; geocap.caption(sys.argv[1], device='cpu')"
    yield "`geocap.caption`", python("-c", call, tiles)
    yield "`evaluate`", geocap("evaluate", dataset, "--split=all", "--device=cpu")
    options = "--init=default", "--epochs=1", "--noun-epochs=1", "--device=cpu"
    out = folder / "model.safetensors"
    yield "`train --init`, one epoch", geocap("train", dataset, "-o", out, *options)


def geocap(*arguments: object) -> Callable[[], object]:
    return python("-m", "geocap", *arguments, "--quiet")


def plugin(program: str, scene: Path) -> Callable[[], object]:
    """The plugin in an empty profile of QGIS's, driving this environment's geocap."""
    folder = scene.parent
    profile = folder / "profiles" / "default"
    write_plugin_zip(str(folder / "plugin.zip"))
    shutil.unpack_archive(folder / "plugin.zip", profile / "python" / "plugins")
    (profile / "QGIS").mkdir()
    (profile / "QGIS" / "QGIS3.ini").write_text(
        "[PythonPlugins]\ngeocap_qgis=true\n[Processing]\n"
        f"Configuration\\GEOCAP_COMMAND={Path(sys.executable).with_name('geocap').as_posix()}\n"
    )
    environment = {
        **os.environ,
        "PATH": f"{Path(program).parent}{os.pathsep}{os.defpath}",  # QGIS's Python, and not ours
        "QGIS_CUSTOM_CONFIG_PATH": str(folder),
        "QT_QPA_PLATFORM": "offscreen",
    }
    command = [program, "run", "geocap:run", "--", f"INPUT={scene}", f"OUTPUT={folder}/qgis.gpkg"]
    return partial(subprocess.run, command, env=environment, check=True, capture_output=True)


def measure(source: Path, folder: Path, across: int) -> dict[str, float]:
    """Each job's seconds, on a scene of this many tiles a side."""
    folder.mkdir()
    write_scene(source, scene := folder / "scene.tif", across * TILE_PX, "tiled")
    return {name: seconds(job) for jobs in (scene_jobs, tile_jobs) for name, job in jobs(scene)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", type=Path, help="an 8-bit RGB scene of about 0.35 m")
    parser.add_argument("--tiles", type=int, default=100, help="the large size, in tiles' worth")
    given = parser.parse_args()
    sides = [round(tiles**0.5) for tiles in (SMALL_TILES, given.tiles)]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(SAMPLE, folder)()  # fills the caches
        # Training's features must not stay behind in the user's cache.
        shutil.copytree(cache_dir() / "graphs", folder / "cache" / "graphs")
        os.environ["GEOCAP_CACHE"] = str(folder / "cache")
        columns = [measure(given.scene, folder / str(n), side) for n, side in enumerate(sides)]

    print("| Job |", *(f"{side**2:,} tiles, s | Ratio |" for side in sides))
    print("|---|---|---|---|---|")
    plain = next(iter(columns[0]))
    for job in columns[0]:
        print(f"| {job} |", *(f"{one[job]:.1f} | {one[job] / one[plain]:.2f} |" for one in columns))


if __name__ == "__main__":
    main()
