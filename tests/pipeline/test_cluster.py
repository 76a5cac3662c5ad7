import os
import signal
import socket
import time

import pytest
from distributed import Client, LocalCluster
from distributed.comm.core import CommClosedError
from geopandas.testing import assert_geodataframe_equal

import geocap
from geocap.errors import ClusterError
from geocap.pipeline import cluster
from geocap.pipeline.settings import JobSettings


def test_a_cluster_gives_the_same_result_though_a_worker_is_killed(samples, model):
    settings = {"model": model, "device": "cpu", "tile_size": "30m"}
    local = geocap.run(samples / "scene.tif", **settings)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(done, total):
            if done and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        address = workers.scheduler_address
        remote = geocap.run(samples / "scene.tif", scheduler=address, progress=kill_one, **settings)
    assert not victims
    for one, other in zip(local, remote, strict=True):
        assert_geodataframe_equal(one, other)


class SlowToSend:
    def __reduce__(self):
        time.sleep(0.3)
        return str, ("arrived",)


def test_a_result_may_take_longer_to_arrive_than_one_poll(monkeypatch):
    monkeypatch.setattr(cluster, "_POLL_S", 0.05)
    monkeypatch.setattr(cluster, "_work", lambda *_: SlowToSend())
    with (
        LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        assert cluster.Cluster(client, "model").start(max, None)() == "arrived"


def test_a_worker_that_dies_at_the_end_does_not_fail_the_run(model, monkeypatch):
    def lose_a_worker(_client, name):
        lost.append(name)
        raise CommClosedError

    lost = []
    monkeypatch.setattr(Client, "unregister_worker_plugin", lose_a_worker)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        cluster.connect(empty.scheduler_address, model, JobSettings()),
    ):
        pass
    assert len(lost) == 1


def test_a_worker_that_the_model_cannot_reach_is_named(samples, model, monkeypatch):
    def lose_a_worker(*_, name):
        raise CommClosedError

    monkeypatch.setattr(Client, "register_plugin", lose_a_worker)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        pytest.raises(ClusterError, match="did not reach"),
    ):
        geocap.run(samples / "scene.tif", model=model, scheduler=empty.scheduler_address)


def test_a_missing_scheduler_is_named(samples, model, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as reserved, pytest.raises(ClusterError, match="dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        geocap.run(samples / "scene.tif", model=model, scheduler=address)


def test_a_cluster_with_no_workers_is_given_up(samples, model, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_S", 0.1)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty,
        pytest.raises(ClusterError, match="dask worker"),
    ):
        geocap.run(samples / "scene.tif", model=model, scheduler=empty.scheduler_address)
