"""Imagery on a server: retrying, and keeping the secrets in a URL out of sight."""

import re
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from geocap.errors import SceneError

Result = TypeVar("Result")

# GDAL retries a refused request by these, unless the user's environment says otherwise.
NETWORK_OPTIONS = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_TIME": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    # Or GDAL would remember a failure, and an old version of the file, for the life of the process.
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",
}
# It does not retry a reply that breaks off.
PAUSES_S = (0.5, 2.0)

_REMOTE = re.compile(
    r"(?i)(\w+\+)?(https?|ftp|s3|gs|az)://|/vsi(.*/vsi)?(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]"
)
_LOGIN = re.compile(r"(?<=://)([^/\s:]*:(?!\d+/)\S*|[^/\s]*)@")
_QUERY = re.compile(r"\?[^\s'\"]*[^\s'\",:.]")
_CUT_OFF = re.compile(r"(?i)read error|got \d+ bytes|cannot read|seek error|http error")


class ServerError(SceneError):
    """A server did not send what was asked for. Unlike corruption, that may pass."""


def is_remote(address: str) -> bool:
    return bool(_REMOTE.match(address))


def without_secrets(text: str) -> str:
    """Drop the login and the query, where tokens go, from every URL in the text."""
    return _QUERY.sub("", _LOGIN.sub("", text))


def raise_if_cut_off(error: BaseException | None, files: Iterable[str]) -> None:
    """Tell a failure to fetch, from one to decode what was fetched."""
    address = next(filter(is_remote, files), None)
    while address and error:
        if _CUT_OFF.search(str(error)):
            raise ServerError(
                f"The server stopped sending {without_secrets(address).removeprefix('/vsicurl/')}. "
                "Check the network and your access, then run the same command again."
            ) from None
        error = error.__cause__


def retrying(attempt: Callable[[], Result]) -> Result:
    for pause_s in PAUSES_S:
        try:
            return attempt()
        except ServerError:
            time.sleep(pause_s)
    return attempt()
