"""The first download, against a stand-in for the hub on loopback."""

import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

WEIGHTS = b"weights"
FETCH = """
import sys
from geocap.errors import ModelError
from geocap.model.backbone import hub_weights
try:
    print(hub_weights("tiny").read_text(), end="")
except ModelError as error:
    sys.exit(str(error))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked += 1
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", "one")
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.asked = 200, 0
        Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def fetch(port, home, **variables):
    """In a process of its own, since the hub's client reads its settings on import."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home)}
    environment |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1", **variables}
    command = [sys.executable, "-c", FETCH]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_hub_is_asked_only_the_first_time(hub, tmp_path):
    assert fetch(hub.server_port, tmp_path).stdout == "weights"
    hub.asked = 0
    assert (fetch(hub.server_port, tmp_path).stdout, hub.asked) == ("weights", 0)


def test_with_no_network_the_remedy_is_all_that_is_printed(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        [message] = fetch(closed.getsockname()[1], tmp_path).stderr.splitlines()
    assert "Go online" in message and "--backbone" in message


def test_a_hub_that_is_down_is_not_waited_for(hub, tmp_path):
    hub.status = 503
    [message] = fetch(hub.server_port, tmp_path).stderr.splitlines()
    assert "status 503" in message and hub.asked == 1


def test_a_cause_on_this_machine_is_not_blamed_on_the_network(hub, tmp_path):
    (tmp_path / "file").touch()
    assert "Set HF_HOME" in fetch(hub.server_port, tmp_path / "file").stderr
    assert "Unset HF_HUB_OFFLINE" in fetch(hub.server_port, tmp_path, HF_HUB_OFFLINE="1").stderr
