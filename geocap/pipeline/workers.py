"""An ordered, bounded map of pure work over threads or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from geocap.errors import ClusterError
from geocap.pipeline.settings import JobSettings

if TYPE_CHECKING:
    from geocap.model.model import Model

Unit = TypeVar("Unit")
Result = TypeVar("Result")

_MIN_BATCHES = 32


@dataclass(frozen=True)
class Workers:
    """Somewhere to do work that needs the model."""

    # Starts function(model, unit), and gives a call that waits for its result.
    start: Callable[[Callable[["Model", Any], Any], Any], Callable[[], Any]]
    capacity: Callable[[], int]  # how many units to keep under way; a cluster's can change

    def map(
        self, function: Callable[["Model", Unit], Result], units: Iterable[Unit]
    ) -> Iterator[Result]:
        """Yield function(model, unit) for each unit in order, taking units only as needed."""
        under_way: deque[Callable[[], Result]] = deque()
        for unit in units:
            under_way.append(self.start(function, unit))
            while len(under_way) >= self.capacity():
                yield under_way.popleft()()
        while under_way:
            yield under_way.popleft()()


@contextmanager
def start_workers(model: "Model", settings: JobSettings) -> Iterator[Workers]:
    """The cluster at --scheduler, or else --jobs threads."""
    jobs = settings.jobs or available_cores()
    if settings.scheduler:
        try:
            from geocap.pipeline.cluster import connect
        except ModuleNotFoundError as error:
            raise ClusterError(
                "--scheduler needs Dask, which is not installed. Install geocap's `dask` extra, "
                "or the package `distributed`."
            ) from error
        with connect(settings.scheduler, model, settings) as cluster:
            yield Workers(cluster.start, cluster.capacity)
    elif jobs == 1:
        yield Workers(lambda function, unit: partial(function, model, unit), lambda: 1)
    else:
        pool = ThreadPoolExecutor(jobs, thread_name_prefix="geocap")
        try:
            yield Workers(
                lambda function, unit: pool.submit(function, model, unit).result, lambda: 2 * jobs
            )
        finally:
            pool.shutdown(cancel_futures=True)


def batch_size(tiles: float, most: int) -> int:
    """A small job has small batches, so that every core has some. --jobs has no say in it."""
    return min(max(int(tiles / _MIN_BATCHES), 2), most)


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
