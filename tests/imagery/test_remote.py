"""Remote scenes. The server is a process of its own, because GDAL can hold Python's lock."""

import multiprocessing
import re
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal

import geocap
from geocap.errors import SceneError
from geocap.imagery.grid import BLOCK_TILES

SECRETS = ("hunter2", "s3cr3t")


def serve(server, path, sent, faults, status):
    class Ranges(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if "scene.tif" in self.path else 404)
            self.send_header("Content-Length", path.stat().st_size)
            self.send_header("Accept-Ranges", "bytes")
            self.end_headers()

        def do_GET(self):
            data = path.read_bytes()
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if not asked or "scene.tif" not in self.path:
                return self.send_error(404)
            if status.value == 200:  # as `python -m http.server` does
                self.do_HEAD()
                return self.wfile.write(data)
            start, end = int(asked[1]), min(int(asked[2]), len(data) - 1)
            failing = faults.value > 0
            faults.value -= failing
            if failing and status.value != 206:
                return self.send_error(status.value)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(data)}")
            self.send_header("Content-Length", end - start + 1)
            self.end_headers()
            sent.value += self.wfile.write(data[start : (start + end) // 2 if failing else end + 1])

        def log_message(self, *_):
            pass

    server.RequestHandlerClass = Ranges
    server.serve_forever()


@pytest.fixture
def remote(write, photo, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("geocap.imagery.remote.PAUSES_S", (0, 0))
    path = write(photo(1536, 1536), driver="COG", blocksize=256, compress="lzw")
    context = multiprocessing.get_context("fork")
    sent, faults, status = (context.Value("q") for _ in range(3))
    with ThreadingHTTPServer(("127.0.0.1", 0), None) as server:
        process = context.Process(target=serve, args=(server, path, sent, faults, status))
        process.start()
    url = f"http://ann:hunter2@127.0.0.1:{server.server_port}/scene.tif?token=s3cr3t&v=1"
    yield SimpleNamespace(url=url, path=path, sent=sent, faults=faults, status=status)
    process.kill()
    process.join()


def test_a_window_fetches_only_its_part_of_the_file(remote, mosaic_of, photo):
    mosaic = mosaic_of(remote.url)
    rgb = mosaic.read(600, 600, 100, 100).rgb
    assert np.array_equal(rgb.transpose(2, 0, 1), photo(1536, 1536)[:, 600:700, 600:700])
    assert remote.sent.value < remote.path.stat().st_size / 5
    assert re.fullmatch(r"http://127.0.0.1:\d+/scene.tif", mosaic.names[0])
    assert not any(secret in repr(mosaic) for secret in SECRETS)


@pytest.mark.parametrize(("status", "faults"), [(503, 3), (429, 3), (206, 2)])
@pytest.mark.parametrize("when", ["opening", "reading"])
def test_refusals_and_dropped_connections_are_retried(
    remote, mosaic_of, photo, status, faults, when
):
    remote.status.value = status
    remote.faults.value = faults * (when == "opening")
    mosaic = mosaic_of(remote.url)
    remote.faults.value = faults * (when == "reading")
    rgb = mosaic.read(0, 0, 700, 700).rgb
    assert np.array_equal(rgb.transpose(2, 0, 1), photo(1536, 1536)[:, :700, :700])
    assert remote.faults.value == 0


def test_a_server_that_stays_down_stops_the_run_and_no_secret_is_shown(remote, mosaic_of):
    mosaic = mosaic_of(remote.url)
    remote.status.value, remote.faults.value = 500, 10_000
    missing = remote.url.replace("scene", "other")
    for attempt in (lambda: mosaic.read(0, 0, 700, 700), lambda: mosaic_of(missing)):
        with pytest.raises(SceneError, match=r"network|not exist") as refusal:
            attempt()
        assert not any(secret in str(refusal.value) for secret in SECRETS)
    remote.faults.value = 0
    assert mosaic.read(0, 0, 700, 700).valid.all()


def test_a_corrupt_remote_block_is_recorded(remote, read):
    with remote.path.open("r+b") as file:
        file.seek(-5000, 2)
        file.write(b"\xff" * 2000)
    result = read(remote.url)
    assert result.failed.sum() == 256 * 256
    assert not any(secret in result.errors[0] for secret in SECRETS)


def test_a_resumed_run_notices_a_small_change_and_not_a_new_token(
    remote, write, photo, model, tmp_path, monkeypatch
):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    run = partial(geocap.run, model=model, bounds=(500_000, 4_999_970, 500_600, 5_000_000))
    with pytest.raises(KeyboardInterrupt):
        run(remote.url, tmp_path / "masks.gpkg", progress=interrupt)
    pixels = photo(1536, 1536)
    pixels[:, 20:40, 20:40] = 40  # in the first block alone
    write(pixels, driver="COG", blocksize=256, compress="lzw")
    expected = run(remote.url)

    counts, read = [], model.read
    monkeypatch.setattr(model, "read", lambda *a, **k: counts.append(len(a[0])) or read(*a, **k))
    resumed = run(remote.url.replace("s3cr3t", "renewed"), tmp_path / "masks.gpkg")
    assert len(resumed.tiles) > BLOCK_TILES
    assert sum(counts) == 2 * BLOCK_TILES  # its row in the bounds, and the next, which votes
    for one, other in zip(resumed, expected, strict=True):
        assert_geodataframe_equal(one, other)


def test_a_server_without_range_requests_is_named_as_the_cause(remote, mosaic_of):
    remote.status.value = 200
    with pytest.raises(SceneError, match="cannot send parts of a file"):
        mosaic_of(remote.url)
