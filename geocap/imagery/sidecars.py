"""The small files that lie beside an image, and give it a place or a mask."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from affine import loadsw

from geocap.errors import SceneError, SettingsError
from geocap.imagery import ground
from geocap.imagery.placement import Placement

MAX_SIDECAR_BYTES = 1 << 20
PRJ = ".prj"

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?(?![\w.,])", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'\u2019\s])\d{3}(?!\d)(?P<again>\W\d)?")


def world_endings(suffix: str) -> tuple[str, ...]:
    """Those of the world files of an image with this suffix, in the order that GDAL tries them."""
    suffix = suffix.lower()
    for_jpeg = [".jpw"] if suffix in (".jpg", ".jpeg") else []
    return f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", *for_jpeg, ".wld"


def find_sidecar(path: Path) -> Path | None:
    """The file, whether its suffix is in capitals or not."""
    for one in (path, path.with_suffix(path.suffix.upper())):
        with suppress(OSError):
            if one.is_file() and one.stat().st_size <= MAX_SIDECAR_BYTES:
                return one
    return None


def with_world_file(placement: Placement, content: bytes, name: str) -> Placement:
    """Check a world file, for GDAL takes what it can of each line, and 0 if that is nothing.

    The first line of one that Notepad saved as UTF-8 is such a line, so that file is read here.
    """
    text = content.decode("utf-8-sig", "replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()][:6]
    decimal = "," if "," in "".join(lines[:4]) else "."
    for line in lines[4:]:  # the corner
        grouped = _THOUSANDS.match(line)
        if grouped and (grouped["again"] or grouped["mark"] != decimal):
            raise SceneError(
                f"The world file of {name} has the line {line[:40]!r}, and GIS programs would "
                "take only the start of that number. Write it with no thousands separators."
            )
    numbers = [found[0].replace(",", ".") for found in map(_NUMBER.match, lines) if found]
    if len(numbers) < 6 or (transform := loadsw(" ".join(numbers))).is_degenerate:
        raise SceneError(
            f"The world file of {name} cannot be read. Save it as plain text, with six numbers on "
            "a line each."
        )
    if placement.located and not content.startswith(BOM_UTF8):
        return placement  # by the same numbers, or by an .aux.xml that overrules them
    return replace(placement, model=transform)


def with_prj(placement: Placement, content: bytes) -> Placement:
    """GIS programs write a .prj file beside a world file, but GDAL ignores it."""
    with suppress(SettingsError):  # the sheet is then refused for having no CRS
        return placement.with_crs(ground.parse_crs(content.decode("utf-8-sig", "replace").strip()))
    return placement
