"""The small files that lie beside an image, and give it a place or a mask."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from affine import loadsw

from geocap.errors import SceneError, SettingsError
from geocap.imagery import ground
from geocap.imagery.placement import Placement

MAX_SIDECAR_BYTES = 1 << 20
PRJ = ".prj"


def world_endings(suffix: str) -> tuple[str, ...]:
    """Those of the world files of an image with this suffix, in the order that GDAL tries them."""
    return f".{suffix[1:2]}{suffix[-1:]}w".lower(), f"{suffix}w".lower(), ".wld"


def find_sidecar(path: Path) -> Path | None:
    """The file, whether its suffix is in capitals or not."""
    for one in (path, path.with_suffix(path.suffix.upper())):
        with suppress(OSError):
            if one.is_file() and one.stat().st_size <= MAX_SIDECAR_BYTES:
                return one
    return None


def with_world_file(placement: Placement, content: bytes, name: str) -> Placement:
    """For a world file that GDAL has passed over, as it does one that Notepad saved as UTF-8."""
    with suppress(ValueError):
        if not (transform := loadsw(content.decode("utf-8-sig"))).is_degenerate:
            return replace(placement, model=transform)
    raise SceneError(
        f"The world file of {name} cannot be read. Save it as plain text, with six numbers on a "
        "line each."
    )


def with_prj(placement: Placement, content: bytes) -> Placement:
    """GIS programs write a .prj file beside a world file, but GDAL ignores it."""
    with suppress(SettingsError):  # the sheet is then refused for having no CRS
        return placement.with_crs(ground.parse_crs(content.decode("utf-8-sig", "replace").strip()))
    return placement
