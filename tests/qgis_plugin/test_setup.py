"""geocap:setup, with the real venv, pip and bundled geocap, and none of the large downloads.

Each library is an empty wheel of the right name, and one of them adds this environment's
libraries to the path.
"""

import os
import ssl
import subprocess
import sys
import sysconfig
from functools import partial
from http.server import SimpleHTTPRequestHandler
from importlib.metadata import requires, version
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement


def empty_wheel(folder, name, files=(), release=None):
    release = release or version(name).partition("+")[0]
    stem = f"{name.replace('-', '_')}-{release}"
    folder.mkdir(parents=True, exist_ok=True)
    with ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        info = f"{stem}.dist-info"
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n"
        wheel.writestr(f"{info}/METADATA", fields)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
        for path, text in files:
            wheel.writestr(path, text)


@pytest.fixture(autouse=True)
def no_index_but_the_tests_own(qgis):
    kept = {name: value for name, value in qgis.environment.items() if not name.startswith("PIP_")}
    nothing = (qgis.folder / "bin").as_uri()
    qgis.environment = {**kept, "PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": nothing}


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the certificate of an authority that no system trusts."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        [*request.split(), "subjectAltName=DNS:localhost", *files], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


def test_set_up_builds_an_engine_that_later_sessions_use(qgis, samples, model):
    (qgis.folder / "bin" / "geocap").unlink()
    wheels, chosen = qgis.folder / "wheels", qgis.folder / "mes outils"
    for each in map(Requirement, requires("geocap")):
        if each.marker:
            continue
        libraries = [("libraries.pth", sysconfig.get_path("purelib"))] * (each.name == "torch")
        empty_wheel(wheels, each.name, libraries)
    chosen.mkdir()
    (chosen / "notes.txt").write_text("mine")

    done = qgis.process("geocap:setup", FOLDER=chosen, WHEELS=wheels, PYTHON=sys.executable)
    assert done.returncode == 0, done.stdout
    assert f"at {chosen}/geocap-engine/bin/python" in done.stdout
    assert "No problems found." in done.stdout
    assert (chosen / "notes.txt").read_text() == "mine"

    values = {"INPUT": samples / "scene.tif", "OUTPUT": "out.gpkg", "DRY_RUN": True}
    assert "Working resolution" in qgis.process("geocap:run", **values).stdout
    (bundled,) = qgis.folder.glob("profiles/**/geocap-*.whl")
    bundled.write_bytes(b"a later version")
    assert "another version of this plugin" in qgis.process("geocap:run", **values).stdout


def test_torch_comes_from_its_index_by_the_certificates_of_qgis(qgis, serve, tls):
    def session(q, certificate, index):
        authority = q.core.QgsAuthCertUtils.certFromFile(certificate)
        manager = q.core.QgsApplication.authManager()
        manager.storeCertAuthority(authority)
        manager.rebuildCaCertsCache()
        manager.rebuildTrustedCaCertsCache()
        log = q.Log()
        return "\n".join([q.failure("setup", log, TORCH_INDEX=index), *log.lines])

    for name in ("torch", "torchvision"):
        empty_wheel(qgis.folder / "index" / "cpu" / name, name, [(f"{name}.py", "")])
    empty_wheel(qgis.folder / "index/cpu/torch", "torch", [("torch.py", "")], release="99.0")
    handler = partial(SimpleHTTPRequestHandler, directory=qgis.folder / "index")
    address = f"https://localhost:{serve(handler, tls[0])}"

    message = qgis.call(session, tls[1], f"{address}/cpu")
    installed = list(qgis.folder.glob("data/geocap/geocap-engine/lib/*/*/torch*.dist-info"))
    assert len(installed) == 2, message
    assert "torch-99.0" not in str(installed)  # newer than geocap allows
    assert "The libraries could not be installed" in message


def test_a_torch_that_does_not_work_is_taken_out_for_the_ordinary_build(qgis):
    for name in ("torch", "torchvision"):
        empty_wheel(qgis.folder / "index" / name, name, [(f"{name}.py", "raise RuntimeError")])
        (wheel,) = (qgis.folder / "index" / name).iterdir()
        wheel.with_name("index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    done = qgis.process("geocap:setup", TORCH_INDEX=(qgis.folder / "index").as_uri())
    assert "Successfully uninstalled torchvision" in done.stdout
    assert "so the ordinary build is installed" in done.stdout


def set_up_on_python(qgis, version):
    python = qgis.folder / f"python{version[0]}.{version[1]}"
    python.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = {version}\nexec(sys.argv[-1])"
    )
    python.chmod(0o755)
    return qgis.process("geocap:setup", PYTHON=python)


def test_a_python_that_is_too_old_is_refused_with_a_source_of_another(qgis):
    done = set_up_on_python(qgis, (3, 9, 18))
    assert done.returncode != 0
    assert "it is Python 3.9" in done.stdout
    assert "python.org" in done.stdout
    assert not Path(qgis.folder, "data/geocap").exists()


def test_a_python_newer_than_the_libraries_is_named_as_the_likely_cause(qgis):
    done = set_up_on_python(qgis, (3, 99, 0))
    assert done.returncode != 0
    assert "no builds yet for a Python as new as" in done.stdout
