import threading
from itertools import count, islice

import pytest

from geocap.errors import SceneError
from geocap.pipeline.settings import JobSettings
from geocap.pipeline.workers import start_workers


@pytest.mark.parametrize("jobs", [1, 3])
def test_results_come_in_order_and_units_are_taken_as_needed(jobs):
    units, threads = count(), set()

    def work(model, unit):
        threads.add(threading.get_ident())
        return model * unit

    with start_workers(10, JobSettings(jobs=jobs)) as workers:
        assert list(islice(workers.map(work, units), 20)) == list(range(0, 200, 10))
    assert next(units) <= 20 + 2 * jobs
    assert len(threads) <= jobs


def test_a_workers_error_reaches_the_caller():
    def work(model, unit):
        raise SceneError("gone")

    with pytest.raises(SceneError, match="gone"), start_workers(0, JobSettings(jobs=2)) as workers:
        list(workers.map(work, range(9)))
