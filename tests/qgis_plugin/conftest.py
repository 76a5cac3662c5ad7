"""Real QGIS, as child processes, with the plugin installed from its ZIP in an empty profile.

The system's QGIS is tested. Set GEOCAP_TEST_QGIS to a conda environment to test that one instead.
"""

import inspect
import json
import os
import shutil
import subprocess
import sys
import textwrap
import threading
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

import pytest

from geocap.model.cache import cache_dir
from geocap.output.plugin_zip import write_plugin_zip

HERE = Path(__file__).parent


@dataclass
class Qgis:
    prefix: Path
    environment: dict
    folder: Path

    def process(self, algorithm, **values):
        """`qgis_process run`. Debian's wrapper passes it an option that it does not know."""
        program = next(
            path
            for name in ("qgis_process.bin", "qgis_process")
            if (path := self.prefix / "bin" / name).exists()
        )
        pairs = [
            f"{name}={each}"
            for name, value in values.items()
            for each in (value if isinstance(value, list) else [value])
        ]
        return self._run([program, "run", algorithm, "--", *pairs])

    def call(self, function, *arguments):
        """Run a function's source in QGIS's Python, and give what it returns.

        Its first argument is the module inside_qgis.py. The rest, and its result, go as JSON.
        """
        script = self.folder / "script.py"
        script.write_text(
            f"import sys; sys.path.insert(0, {str(HERE)!r})\nimport inside_qgis\n"
            + textwrap.dedent(inspect.getsource(function))
            + f"inside_qgis.main({function.__name__})\n"
        )
        done = self._run([self.prefix / "bin/python3", script, json.dumps(arguments, default=str)])
        assert done.returncode == 0, done.stdout
        return json.loads((self.folder / "returned.json").read_text())

    def engine(self, body):
        """Put a Python script on the PATH as `geocap`, to see or to stage what the plugin meets."""
        path = self.folder / "bin" / "geocap"
        path.unlink()
        path.write_text(f"#!{sys.executable}\n{textwrap.dedent(body)}")
        path.chmod(0o755)

    def _run(self, arguments):
        return subprocess.run(
            arguments,
            env=self.environment,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )


@pytest.fixture(scope="session")
def plugin_zip(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "plugin.zip"
    write_plugin_zip(str(path))
    return path


@pytest.fixture
def qgis(require, plugin_zip, tmp_path):
    prefix = Path(os.environ.get("GEOCAP_TEST_QGIS", "/usr"))
    require((prefix / "share/qgis/python").is_dir(), "needs QGIS and its Python bindings")
    folder = tmp_path / "Zürich maps"
    profile = folder / "profiles" / "default"
    ZipFile(plugin_zip).extractall(profile / "python" / "plugins")
    (profile / "QGIS").mkdir()
    (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\ngeocap_qgis=true\n")
    (folder / "bin").mkdir()
    (folder / "bin" / "geocap").symlink_to(shutil.which("geocap", path=Path(sys.executable).parent))
    python = prefix / "share/qgis/python"
    environment = {
        **os.environ,
        "PATH": f"{folder / 'bin'}:{prefix / 'bin'}:/usr/bin:/bin",
        "PYTHONPATH": f"{python}:{python / 'plugins'}",
        "PROJ_LIB": str(prefix / "share/proj"),
        "GDAL_DATA": str(prefix / "share/gdal"),
        "QGIS_PREFIX_PATH": str(prefix),
        "QGIS_CUSTOM_CONFIG_PATH": str(folder),
        "QT_QPA_PLATFORM": "offscreen",
        "LC_ALL": "C.UTF-8",
        "XDG_CACHE_HOME": str(folder / "cache"),
        "XDG_DATA_HOME": str(folder / "data"),
        "GEOCAP_CACHE": str(cache_dir()),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
    }
    return Qgis(prefix, environment, folder)


@pytest.fixture
def recorder(qgis):
    """An engine that notes how it was called, and keeps a copy of the job's folder."""
    qgis.engine(
        """
        import json, os, shutil, sys
        options = dict(word.partition("=")[::2] for word in sys.argv[2 : sys.argv.index("--")])
        kept = lambda path: path.replace("qgis-jobs", "kept")
        jobs = os.path.join(os.environ["XDG_CACHE_HOME"], "geocap", "qgis-jobs")
        shutil.copytree(jobs, kept(jobs), dirs_exist_ok=True)
        call = {
            "options": {name: kept(value) for name, value in options.items()},
            "inputs": [kept(path) for path in sys.argv[sys.argv.index("--") + 1 :]],
            "environment": dict(os.environ),
        }
        print(json.dumps(call), file=open("calls.jsonl", "a"))
        open(options["--out"], "w")
        """
    )
    return lambda: list(map(json.loads, (qgis.folder / "calls.jsonl").read_text().splitlines()))


@pytest.fixture
def serve():
    """Start a web server on loopback, and give its port."""
    servers = []

    def start(handler, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.append(server)
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
