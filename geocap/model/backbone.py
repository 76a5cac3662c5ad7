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
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    repository = f"timm/{name}"
    with suppress(OSError):
        return Path(hf_hub_download(repository, WEIGHTS_FILE, local_files_only=True))
    try:
        # One request, which fails at once. The download would retry aloud, for up to six minutes.
        get_hf_file_metadata(hf_hub_url(repository, WEIGHTS_FILE))
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the hub client lets its HTTP library's errors through
        cause, remedy = _explained(error)
        raise ModelError(
            f"Cannot download the backbone {repository} from the Hugging Face hub ({cause}). "
            f"{remedy}, or fetch its {WEIGHTS_FILE} on another machine and name the folder with "
            "--backbone."
        ) from error


def _explained(error: Exception) -> tuple[str, str]:
    """Why a download failed, and what to do."""
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled):
        return "the hub's client is set to work offline", "Unset HF_HUB_OFFLINE for this one run"
    if isinstance(error, HfHubHTTPError):  # its own text is a page long, and can hold a signed URL
        return f"it answered with status {error.response.status_code}", "Try again later"
    if isinstance(error, OSError) and error.errno:  # the network's errors are not OSErrors
        return error.strerror or "", "Set HF_HOME to a folder that you can write to"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted", "Set SSL_CERT_FILE to your network's authorities"
    return str(error).rstrip(".") or type(error).__name__, "Go online for this one run"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
