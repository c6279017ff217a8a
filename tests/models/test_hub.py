"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants, file_download, hf_api, hf_hub_download
from tiny_models import save_image_model, save_text_model, save_timm_model

from steadfit.errors import InputError
from steadfit.models.pretrained import Backbone, _tokenizer

COMMIT = "c0" * 20


class Files(BaseHTTPRequestHandler):
    """Every model's files are those of one folder. As on some mirrors, a missing file's answer names no commit."""

    def do_GET(self):
        self.server.requests.append(self.path)
        named = re.fullmatch(r"/[^/]+/[^/]+/resolve/[^/]+/(.+)", self.path)
        if named and (path := self.server.folder / named[1]).is_file():
            content = path.read_bytes()
            status, headers = 200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()}
        elif self.path.startswith("/api/") and "/tree/" in self.path:
            content, status, headers = b"[]", 200, {}
        else:
            content, status, headers = b"", 404, self.server.missing
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Files)
    server.folder, server.requests, address = tmp_path / "served", [], f"http://127.0.0.1:{server.server_port}"
    server.missing = {"X-Error-Code": "EntryNotFound"}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # older clients keep a copy
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", constants.HF_HUB_CACHE, raising=False)  # in 4.x
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # a client that keeps its endpoint
    _tokenizer.cache_clear()
    with closing(server.socket):
        yield server
        server.shutdown()


def features(model):
    _tokenizer.cache_clear()
    backbone = Backbone.resolve(model)
    if backbone.takes == "text":
        return backbone.load()(torch.tensor(backbone.tokens(["a red cat"])))
    return backbone.load().eval()(torch.ones(1, 3, backbone.size, backbone.size))


def save_older_timm_model(folder):
    torch.save(save_timm_model(folder).state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize(
    ("library", "save"),
    [
        ("hf", save_text_model),
        ("hf", lambda folder: save_text_model(folder, {"pooling_mode": "cls"})),
        ("hf", lambda folder: save_image_model(folder, "siglip")),
        ("timm", save_timm_model),
        ("timm", save_older_timm_model),
    ],
)
def test_a_warm_cache_asks_the_hub_nothing(hub, library, save):
    save(hub.folder)
    expected = features(f"{library}:{hub.folder}")
    assert not hub.requests
    assert torch.equal(features(f"{library}:some/model"), expected) and hub.requests
    hub.requests.clear()
    assert torch.equal(features(f"{library}:some/model"), expected) and not hub.requests
    assert Backbone.resolve(f"{library}:some/model").revision == COMMIT


def test_a_tokenizer_comes_without_the_weights(hub):
    save_text_model(hub.folder)
    assert Backbone.resolve("hf:some/model").tokens(["red"]).tolist() == [[2, 5, 3]]
    assert not any("safetensors" in path for path in hub.requests)


def test_a_mirrors_bare_404_means_that_the_model_has_no_such_file(hub):
    save_text_model(hub.folder)
    hub.missing = {}
    assert Backbone.resolve("hf:some/model").pooling is None


def test_offline_a_cache_that_lacks_the_pooling_is_refused(hub, request):
    save_text_model(hub.folder, {"pooling_mode": "cls"})
    hf_hub_download("some/model", "config.json")
    request.getfixturevalue("offline")
    with pytest.raises(InputError, match=r"pooling and token limit of some/model cannot be looked up.*--no-pretrained"):
        Backbone.resolve("hf:some/model")
