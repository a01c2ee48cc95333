"""Fetching a model by name, from a loopback stand-in for a mirror of the hub."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.driving import ROOT, environment

HELD, NEWER = "a" * 40, "b" * 40
FILES = {"config.json": b"{}", "vocab.json": b"{ }", "model.safetensors": b"weights", "pytorch_model.bin": b"older"}
FETCH = "import sys; from khumbu.models.hub import model_path; print(model_path(sys.argv[1], '--teacher', print))"


class Mirror(BaseHTTPRequestHandler):
    """Says that main is at a commit of which it has no files."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        listing = [{"type": "file", "path": name, "size": len(data), "oid": HELD} for name, data in FILES.items()]
        answers = {f"/a/b/resolve/{at}/{name}": data for name, data in FILES.items() for at in ("main", HELD)}
        answers["/api/models/a/b/revision/main"] = json.dumps({"id": "a/b", "sha": NEWER}).encode()
        answers[f"/api/models/a/b/tree/{HELD}"] = json.dumps(listing).encode()
        body = answers.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", HELD)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        variables = environment(**hub, HF_HUB_OFFLINE="0", HF_HUB_DISABLE_TELEMETRY="1", PYTHONPATH=str(ROOT / "local"))
        yield lambda name: subprocess.run(
            [sys.executable, "-c", FETCH, name], env=variables, capture_output=True, text=True
        )
        server.shutdown()


def test_a_mirror_that_lags_gives_the_revision_that_it_holds(fetch):
    result = fetch("a/b")
    assert result.returncode == 0, result.stderr
    folder = Path(result.stdout.splitlines()[-1])
    assert folder.name == HELD
    wanted = {name: data for name, data in FILES.items() if name != "pytorch_model.bin"}
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == wanted


def test_a_model_that_the_hub_lacks_is_named(fetch):
    assert "--teacher a/c is no folder, and the hub does not give it" in fetch("a/c").stderr
