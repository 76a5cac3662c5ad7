import json
import resource
import signal
import subprocess
import sys

import geopandas
import pytest
import rasterio
from click.testing import CliRunner
from geopandas.testing import assert_geodataframe_equal

import geocap
from geocap.cli import COMMANDS, main


@pytest.fixture
def run(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, scene=samples / "scene.tif"):
        return CliRunner().invoke(main, ["run", str(scene), *arguments], catch_exceptions=False)

    return invoke


def test_the_main_job_ends_with_a_summary(run, samples):
    result = run("--out", "masks.gpkg")
    masks = geopandas.read_file("masks.gpkg", layer="masks")

    assert (result.exit_code, result.stdout) == (0, "")
    assert masks.is_valid.all() and masks.score.between(0, 1).all()
    with rasterio.open(samples / "scene.tif") as scene:
        tiles = geopandas.read_file("masks.gpkg", layer="tiles")
        assert tiles.total_bounds == pytest.approx(list(scene.bounds), abs=1e-6)
    for noun, area in masks.groupby("noun").area_m2.sum().items():
        assert any(
            line.startswith(noun) and f"{area:,.0f}" in line for line in result.stderr.split("\n")
        )
    assert "(unmapped)" in result.stderr

    again = run("--out", "masks.gpkg")
    assert again.exit_code == 1 and "--overwrite" in again.stderr
    assert run("--out", "masks.gpkg", "--overwrite", "--quiet").output == ""


def test_a_dry_run_with_bounds_as_four_numbers_writes_nothing(run, samples, tmp_path):
    with rasterio.open(samples / "scene.tif") as scene:
        left, bottom, *_ = scene.bounds
    corner = [str(one) for one in (left, bottom, left + 5, bottom + 5)]
    result = run("--bounds", *corner, "--dry-run", "--out", "masks.gpkg", "--masks", "decoder")
    assert "Tiles: 1\n" in result.stdout and "Smallest mappable object" in result.stdout
    # By default the next tiles vote too, so it takes a finer grid to leave any out.
    finer = "--dry-run", "--out", "masks.gpkg", "--tile-size", "224px"
    assert "Tiles: 42\n" in run(*finer).stdout
    assert "Tiles: 9\n" in run("--bounds", *corner, *finer).stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [[], ["--out", "a.gpkg", "--simplify", "-1"]])
def test_a_wrong_call_exits_with_2(run, arguments):
    assert run(*arguments).exit_code == 2


def test_a_truncated_scene_exits_with_3_and_reports_in_json(run, samples, tmp_path):
    with rasterio.open(samples / "scene.tif") as scene:
        place = {"crs": scene.crs, "transform": scene.transform, "dtype": "uint8"}
        with rasterio.open("cut.tif", "w", "GTiff", scene.width, scene.height, 3, **place) as copy:
            copy.write(scene.read())
    whole = (tmp_path / "cut.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) * 9 // 10])
    result = run("--out", "masks.gpkg", "--progress", "json", scene="cut.tif")

    events = [json.loads(line) for line in result.stderr.splitlines()]
    assert result.exit_code == 3
    assert {event["event"] for event in events} == {"progress", "note", "warning"}


def test_an_error_is_an_event_too(run):
    result = run("--out", "masks.gpkg", "--progress", "json", scene="missing.tif")
    event = json.loads(result.stderr)
    assert (result.exit_code, event["event"]) == (1, "error") and "missing.tif" in event["text"]


def test_a_full_disk_ctrl_c_and_a_kill_lose_nothing(samples, tmp_path, model):
    scene, out = samples / "scene.tif", tmp_path / "masks.gpkg"
    unbroken = geocap.run(scene, model=model, tile_size="18m")
    command = [sys.executable, "-m", "geocap", "run", scene, "--out", out, "--tile-size=18m"]
    command += ["--progress=json", "--jobs=1", "--device=cpu"]

    def attempt(stop=None, file_bytes=resource.RLIM_INFINITY):
        """Its status, the tiles done at the start and at the end, and its last message."""

        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

        done = []
        with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=prepare) as process:
            for event in map(json.loads, process.stderr):
                if "done" in event:
                    done.append(event["done"])
                    if stop and len(done) == 2:
                        process.send_signal(stop)
        assert out.exists() == (process.returncode == 0)
        return process.returncode, done[0], done[-1], event.get("text")

    status, _, first, text = attempt(file_bytes=500_000)
    assert status == 1 and "free space" in text and "goes on" in text
    status, resumed, second, text = attempt(signal.SIGINT)
    assert status == 130 and resumed >= first > 0 and "goes on" in text
    status, resumed, third, _ = attempt(signal.SIGKILL)
    assert status == -signal.SIGKILL and resumed >= second
    status, resumed, last, _ = attempt()
    assert status == 0 and last > resumed >= third
    assert_geodataframe_equal(geopandas.read_file(out, layer="masks"), unbroken.masks)
    assert list(tmp_path.iterdir()) == [out]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from geocap.cli import main\n"
        f"for command in {[[], *([name] for name in COMMANDS)]}:\n"
        "    main([*command, '--help'], standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'rasterio', 'rich', 'torch'} & set(sys.modules)) or 0)"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
