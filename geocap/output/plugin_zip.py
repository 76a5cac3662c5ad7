"""The QGIS plugin's ZIP: its code, and this very geocap as a wheel for its set-up to install."""

import base64
import hashlib
import io
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import geocap
from geocap.errors import SettingsError
from geocap.output.publish import claim

# QGIS puts this folder on its import path, where the name `geocap` would shadow the package.
PLUGIN_FOLDER = "geocap_qgis"

_PACKAGE = Path(geocap.__file__).parent
_IN_WHEEL = _PACKAGE / "_qgis_plugin"
_PLUGIN = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "qgis_plugin"


def write_plugin_zip(path: str, *, overwrite: bool = False) -> None:
    """The same bytes for the same geocap, so the plugin can tell when its engine is out of date."""
    if Path(path).suffix.lower() != ".zip":
        raise SettingsError(f"QGIS installs plugins from .zip files. End {path} with .zip.")
    name = f"geocap-{geocap.__version__}"
    files = _files(_PLUGIN, PLUGIN_FOLDER)
    files[f"{PLUGIN_FOLDER}/engine/{name}-py3-none-any.whl"] = _wheel(f"{name}.dist-info")
    with claim(path, overwrite=overwrite) as output:
        output.staged.write_bytes(_zipped(files))
        output.publish()


def _wheel(info: str) -> bytes:
    # An installed package has no pyproject.toml to build from, and a wheel needs no build tools
    # on the user's machine.
    installed = distribution("geocap")
    files = _files(_PACKAGE, "geocap") | _files(_PLUGIN, f"geocap/{_IN_WHEEL.name}")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: geocap\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in sorted(files.items())]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    return _zipped(files)


def _files(folder: Path, prefix: str) -> dict[str, bytes]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        f"{prefix}/{path.as_posix()}": (folder / path).read_bytes()
        for path in found
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    }


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, data in sorted(files.items()):
            entry = ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, ZIP_DEFLATED)
    return buffer.getvalue()
