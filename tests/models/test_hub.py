"""Downloading weights, from a hub that a loopback server stands in for."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bci_models.base import UserError
from bci_models.families import FAMILIES
from tests.references import architecture, load_backbone

FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        *_, revision, name = self.path.split("/")
        commit = hub.main if revision == "main" else revision
        self.content = hub.commits.get(commit, {}).get(name, b"")
        self.send_response(403 if hub.refusal else 200 if self.content else 404)
        self.send_header("X-Error-Message", hub.refusal)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        self.send_header("Content-Length", len(self.content))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(small_reve, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.commits = {FIRST_COMMIT: {path.name: path.read_bytes() for path in small_reve.iterdir()}}
        server.main, server.refusal = FIRST_COMMIT, ""
        endpoint = f"http://127.0.0.1:{server.server_port}"
        constants = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DOWNLOAD_TIMEOUT": 10,
            "HF_HUB_ETAG_TIMEOUT": 10,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_CACHE": str(tmp_path / "cache"),
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_decoder_downloads_the_revision_that_it_was_trained_on(hub, tmp_path, monkeypatch):
    built = architecture("reve-base", "random", ("C3", "C4"))
    built = built.model_copy(update={"backbone": FAMILIES["reve-base"].backbone(None)})
    assert built.backbone.revision == FIRST_COMMIT
    hub.commits[SECOND_COMMIT] = hub.commits[FIRST_COMMIT] | {"model.safetensors": b"other weights"}
    hub.main = SECOND_COMMIT
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "other_computer"))
    assert load_backbone(built).config.embed_dim == 64


def test_refusal_passes_on_the_explanation_of_the_hub(hub):
    hub.refusal = "Your token lacks access to gated repositories."
    with pytest.raises(
        UserError, match=r"answered 403: Your token lacks access to gated repositories\. Accept"
    ) as error:
        FAMILIES["reve-base"].backbone(None)
    assert "connection" not in str(error.value)
