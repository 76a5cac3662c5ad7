import os
import subprocess
import sys

import rasterio
from click.testing import CliRunner

from geocap.cli import main


def test_a_sound_installation_shows_its_versions_device_and_model(model):
    shown = CliRunner().invoke(main, ["doctor", "--device", "cpu"])
    assert shown.exit_code == 0
    for fact in (rasterio.__version__, "cpu", model.digest[:12], "No problems found."):
        assert fact in shown.stdout


def test_a_missing_backbone_is_a_problem_with_a_remedy(tmp_path):
    shown = CliRunner().invoke(main, ["doctor", "--backbone", str(tmp_path)])
    assert shown.exit_code == 1
    assert "PROBLEM" in shown.stdout
    assert "model.safetensors" in shown.stdout


def test_a_library_that_cannot_be_imported_is_named(tmp_path):
    for name in ("torch", "timm"):
        (tmp_path / f"{name}.py").write_text("raise OSError('DLL load failed')")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "geocap", "doctor"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "torch       PROBLEM: DLL load failed" in done.stdout
    assert "Traceback" not in done.stderr
