"""What the model's libraries do in the user's home folder, and without one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import geocap


def python(code, home, **options):
    unset = ("ORT_", "NUMBA_", "XDG_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment["HOME"] = str(home)
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, **options)


def test_onnx_runtime_is_told_to_send_no_telemetry_before_it_is_imported(tmp_path):
    told = "import os, sys; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    first = "assert 'onnxruntime' not in sys.modules; import onnxruntime"
    python(f"import geocap.model; {told}; {first}", tmp_path)
    assert not list(tmp_path.iterdir())  # where it would keep a device's id and its events


def test_numba_needs_no_folder_to_write_to(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "data")
    shutil.copytree(Path(geocap.__file__).parent, tmp_path / "geocap", ignore=skipped)
    for blocked in ("geocap/model/__pycache__", "geocap/vector/__pycache__", "home"):
        (tmp_path / blocked).touch()  # a file in the way stops root too
    python("import geocap.pipeline.run, geocap.pipeline.cover", tmp_path / "home", cwd=tmp_path)
