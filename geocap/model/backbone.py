"""Finding a backbone's weights: in the user's folder, the hub's cache, or on the hub."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from geocap.errors import ModelError

WEIGHTS_FILE = "model.safetensors"


def chosen_weights(folder: str | os.PathLike[str] | None) -> Path | None:
    """The weights in the folder that the user named, here or in GEOCAP_BACKBONE, if any."""
    folder = folder or os.environ.get("GEOCAP_BACKBONE")
    if not folder:
        return None
    path = Path(folder).expanduser()
    path = path if path.suffix == ".safetensors" else path / WEIGHTS_FILE
    if not path.is_file():
        raise ModelError(f"There is no {path}. Give --backbone a folder that holds {WEIGHTS_FILE}.")
    return path


def hub_weights(name: str) -> Path:
    """timm's weights of that name. The network is touched only if they are not in the cache."""
    from huggingface_hub import hf_hub_download

    repository = f"timm/{name}"
    with suppress(OSError):
        return Path(hf_hub_download(repository, WEIGHTS_FILE, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise ModelError(
            f"Cannot download the backbone {repository} from the Hugging Face hub "
            f"({type(error).__name__}). Go online for this one run, or fetch its {WEIGHTS_FILE} "
            "on another machine and name the folder with --backbone."
        ) from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
