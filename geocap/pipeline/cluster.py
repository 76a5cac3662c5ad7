"""Work on a Dask cluster. Needs the `dask` extra."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.comm.core import CommClosedError

from geocap import __version__
from geocap.errors import ClusterError
from geocap.model.loading import load_model
from geocap.pipeline.settings import JobSettings

if TYPE_CHECKING:
    from geocap.model.model import Model

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120  # how long a cluster may have no worker
_POLL_S = 2
_LOST = (CancelledError, CommClosedError, ConnectionError, TimeoutError)

_loading = threading.Lock()


@dataclass(unsafe_hash=True)
class ShippedModel(WorkerPlugin):
    """The model's file. As a plugin it reaches every worker, also those that join later."""

    content: bytes
    device: str
    backbone: str | None
    version: str


class Cluster:
    """Starts units of work on the workers of one scheduler."""

    def __init__(self, client: Client, plugin_name: str) -> None:
        self._client = client
        self._plugin_name = plugin_name
        self._threads = 0
        self._counted_at = -float(_POLL_S)

    def capacity(self) -> int:
        return 2 * max(self._count_threads(), 1)

    def start(self, function: Callable[["Model", Any], Any], unit: Any) -> Callable[[], Any]:
        # One opaque callable, or Dask would search the unit's tuples and lists for tasks.
        task = partial(_work, self._plugin_name, function, unit)
        with self._explaining():
            return partial(self._wait, self._client.submit(task, pure=False))

    def _wait(self, future: "Future[Any]") -> Any:
        staffed_at = time.monotonic()
        while time.monotonic() - staffed_at < WORKER_TIMEOUT_S:
            with self._explaining():
                if future.done():  # Dask's timeout covers the download too, which may be slow
                    return future.result(timeout=WORKER_TIMEOUT_S)
                with suppress(TimeoutError):
                    future.exception(timeout=_POLL_S)
                    continue
            if self._count_threads():
                staffed_at = time.monotonic()
        raise ClusterError(
            f"The Dask cluster has had no worker for {WORKER_TIMEOUT_S} seconds. Start one with "
            "`dask worker ADDRESS`, and run the same command to go on."
        )

    def _count_threads(self) -> int:
        if time.monotonic() - self._counted_at >= _POLL_S:
            with self._explaining():
                self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return self._threads

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                "Several Dask workers died on the same piece of work. Give each at least 2 GB "
                "(--memory-limit), and run the same command to go on."
            ) from error
        except Exception as error:
            # Dask reports a lost scheduler with many types, down to plain Exception.
            if self._client.status == "running" and not isinstance(error, _LOST):
                raise
            raise ClusterError(
                f"The Dask cluster stopped answering ({type(error).__name__}). Check that its "
                "scheduler is up, and run the same command to go on."
            ) from error


@contextmanager
def connect(address: str, model: "Model", settings: JobSettings) -> Iterator[Cluster]:
    """Join the scheduler, and send the model to its workers."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or check "
            "the address."
        ) from error
    backbone = str(Path(settings.backbone).absolute()) if settings.backbone else None
    shipped = ShippedModel(model.path.read_bytes(), settings.device, backbone, __version__)
    name = f"geocap-{client.id}"
    with _without_tracebacks(), client:
        try:
            client.register_plugin(shipped, name=name)
        except (ImportError, RuntimeError) as error:
            raise ClusterError(
                f"The Dask cluster cannot load geocap ({error}). Install geocap {__version__} "
                "for the scheduler and every worker."
            ) from error
        except OSError as error:
            raise ClusterError(
                f"The model did not reach every Dask worker ({error}). Check the workers, and run "
                "the same command again."
            ) from error
        try:
            yield Cluster(client, name)
        finally:
            if client.status == "running":
                with suppress(OSError):  # a worker has just died, which must not fail a whole run
                    client.unregister_worker_plugin(name)


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask's client logs a lost scheduler at length; the caller gets a ClusterError for it."""
    log = logging.getLogger("distributed.client")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        log.setLevel(level)


def _work(plugin_name: str, function: Callable[["Model", Any], Any], unit: Any) -> Any:
    with _loading:
        model = _load(get_worker().plugins[plugin_name])
    return function(model, unit)


@lru_cache(maxsize=1)
def _load(shipped: ShippedModel) -> "Model":
    if shipped.version != __version__:
        raise ClusterError(
            f"A Dask worker has geocap {__version__}. Install {shipped.version} on every worker."
        )
    with tempfile.TemporaryDirectory(prefix="geocap-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.safetensors")
        path.write_bytes(shipped.content)
        return load_model(path, device=shipped.device, backbone=shipped.backbone)
