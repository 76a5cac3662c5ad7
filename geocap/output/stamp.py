"""The metadata that says which geocap, and which version of the format, wrote a file."""

import json
from collections.abc import Mapping
from contextlib import suppress

from geocap import __version__
from geocap.errors import VectorError

FORMAT_VERSION = 1
_FORMAT_TAG = "GEOCAP_FORMAT_VERSION"
STAMP = {_FORMAT_TAG: str(FORMAT_VERSION), "GEOCAP_VERSION": __version__}


def as_description(tags: Mapping[str, str]) -> str:
    """geocap's tags as one text: of a GeoJSON layer's metadata, GDAL keeps only a description."""
    return json.dumps({key: value for key, value in tags.items() if key.startswith("GEOCAP_")})


def read_tags(metadata: Mapping[str, str]) -> dict[str, str]:
    """A layer's tags, with those in its description. Refuses the format of a later geocap."""
    tags = dict(metadata)
    with suppress(TypeError, ValueError):  # a description in words
        tags |= json.loads(tags.get("DESCRIPTION", "{}"))
    version = str(tags.get(_FORMAT_TAG, 1))
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise VectorError(
            f"This result has format version {version}, and this geocap reads up to "
            f"{FORMAT_VERSION}. Upgrade geocap."
        )
    return tags
