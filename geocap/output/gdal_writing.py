"""Have pyogrio write to any local path, and fail as Python's own files do."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pyogrio._err import CPLE_BaseError
from pyogrio.util import vsi_path

from geocap.errors import OutputError


@contextmanager
def writing(path: Path) -> Iterator[str]:
    """The name under which pyogrio is to make the new file `path`."""
    try:
        str(path).encode()
        # GDAL's remarks, as on a layer with no CRS, are about nothing that the user can change.
        with warnings.catch_warnings(action="ignore"), _plain_name(path) as name:
            yield name
    except (CPLE_BaseError, RuntimeError) as error:
        # Its own words are pages of SQL, or about the state that the first failure left it in.
        raise OSError("GDAL could not finish the file") from error
    except UnicodeEncodeError as error:
        raise OutputError(
            "GDAL cannot write to a path that is not UTF-8 text. Rename the output or its folder."
        ) from error


@contextmanager
def _plain_name(path: Path) -> Iterator[str]:
    """pyogrio takes a "!" or ";" for part of a URL and would write elsewhere. It has no escape."""
    if vsi_path(path) == str(path):
        yield str(path)
        return
    with TemporaryDirectory() as folder:
        name = str(Path(folder, f"geocap{path.suffix}"))
        if vsi_path(name) != name:
            raise OutputError(f'GDAL cannot write in {folder}. Set TMPDIR to a path with no "!".')
        yield name
        shutil.move(name, path)
