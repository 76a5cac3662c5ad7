import configparser
import io
import subprocess
import sys
from zipfile import ZipFile

import pytest
from click.testing import CliRunner

import geocap
from geocap.cli import main


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "plugin.zip"
    assert CliRunner().invoke(main, ["qgis-plugin", "--out", str(path)]).exit_code == 0
    return path


def test_the_zip_meets_the_rules_of_the_plugin_repository(plugin):
    archive = ZipFile(plugin)
    names = archive.namelist()
    (folder,) = {name.split("/")[0] for name in names}
    assert folder.isidentifier()
    assert folder != "geocap"
    assert plugin.stat().st_size < 25_000_000
    assert not [name for name in names if "__pycache__" in name or "/." in name]
    parser = configparser.ConfigParser()
    parser.read_string(archive.read(f"{folder}/metadata.txt").decode())
    metadata = parser["general"]
    required = "name description about qgisMinimumVersion author email tracker repository homepage"
    assert all(metadata[key] for key in required.split())
    assert metadata["version"] == geocap.__version__
    assert {f"{folder}/{name}" for name in ("LICENSE", "__init__.py", metadata["icon"])} < {*names}


def test_the_bundled_geocap_writes_the_same_zip_once_it_is_installed(plugin, tmp_path):
    archive = ZipFile(plugin)
    (wheel,) = (name for name in archive.namelist() if name.endswith(".whl"))
    ZipFile(io.BytesIO(archive.read(wheel))).extractall(tmp_path)
    script = "import geocap.cli; print(geocap.__file__); geocap.cli.main(['qgis-plugin'])"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().strip() == str(tmp_path / "geocap" / "__init__.py")
    assert (tmp_path / "geocap_qgis.zip").read_bytes() == plugin.read_bytes()


def test_an_existing_file_is_kept(tmp_path):
    (tmp_path / "mine.zip").write_text("mine")
    shown = CliRunner().invoke(main, ["qgis-plugin", "--out", str(tmp_path / "mine.zip")])
    assert shown.exit_code == 1
    assert (tmp_path / "mine.zip").read_text() == "mine"
