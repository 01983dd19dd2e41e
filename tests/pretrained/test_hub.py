"""Downloads, from a stand-in for Hugging Face that each test starts."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from numpy.testing import assert_array_equal

from skhet._exceptions import ModelUnavailableError
from skhet.data._encoders import FittedEncoder, encode
from skhet.pretrained import _hub, _opening
from skhet.pretrained._pinned import PinnedEncoder

constants = pytest.importorskip("huggingface_hub.constants")

NAME = "sentence-transformers/tiny"
FIRST = "a" * 40
SECOND = "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        if hub.is_down:
            return b""
        name, _, rest = self.path[1:].partition("/resolve/")
        revision, _, file = rest.partition("/")
        commit = hub.main if revision == "main" else revision
        content = b""
        if name != NAME:
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
        elif (hub.folders[commit] / file).is_file():
            content = (hub.folders[commit] / file).read_bytes()
            self.send_response(200)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        else:
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


def forget_models():
    """As a new process would."""
    _opening._load_named.cache_clear()
    _opening._load_pinned.cache_clear()


@pytest.fixture
def hub(make_bert, tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.folders = {FIRST: make_bert(), SECOND: make_bert(seed=1)}
    server.main = FIRST
    server.requests = []
    server.is_down = False
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.delenv("SENTENCE_TRANSFORMERS_HOME", raising=False)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    forget_models()
    yield server
    forget_models()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("encoder", [NAME, "tiny", PinnedEncoder(NAME, FIRST)])
def test_only_what_is_needed_is_fetched_and_only_once(hub, encoder):
    (hub.folders[FIRST] / "pytorch_model.bin").touch()
    (hub.folders[FIRST] / "config_sentence_transformers.json").unlink()
    fitted = FittedEncoder.of(encoder)
    assert fitted.revision == FIRST
    expected = encode(fitted, ["fee"])
    fetched = [path for method, path in hub.requests if method == "GET"]
    assert len(fetched) == len(set(fetched)) == 7
    forget_models()
    hub.requests.clear()
    assert_array_equal(encode(fitted, ["fee"]), expected)
    assert_array_equal(encode(encoder, ["fee"]), expected)
    assert not hub.requests


def test_a_fitted_model_keeps_its_revision_on_another_computer(
    hub, tmp_path, monkeypatch
):
    fitted = FittedEncoder.of(NAME)
    expected = encode(fitted, ["fee"])
    forget_models()
    hub.main = SECOND
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "other"))
    assert FittedEncoder.of(NAME).revision == SECOND
    assert_array_equal(encode(fitted, ["fee"]), expected)


def test_a_download_shows_its_size_and_progress(hub, capsys, monkeypatch):
    monkeypatch.setattr(_hub, "_MIN_SHOWN_BYTES", 50_000)
    monkeypatch.setattr("huggingface_hub.utils.are_progress_bars_disabled", bool)
    size = (hub.folders[FIRST] / "model.safetensors").stat().st_size
    reports = []
    with _hub.watch_downloads(lambda *report: reports.append(report)):
        encode(NAME, ["fee"])
    assert reports[-1] == (size, size)
    shown = capsys.readouterr().err
    assert f"Downloading {NAME} (model.safetensors)" in shown
    assert "k/" in shown
    assert "config.json" not in shown


@pytest.mark.parametrize("encoder", [NAME, PinnedEncoder(NAME, FIRST)])
def test_with_no_connection_the_error_names_the_cures(hub, encoder, monkeypatch):
    hub.is_down = True
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It kept trying."))
    with pytest.raises(ModelUnavailableError, match="Connect to the internet") as info:
        encode(encoder, ["fee"])
    assert ("folder can be given" in str(info.value)) == (encoder == NAME)
    encode(hub.folders[FIRST], ["fee"])
    hub.is_down = False
    encode(encoder, ["fee"])


def test_a_cache_that_another_library_filled_serves_offline(hub, tmp_path):
    (hub.folders[FIRST] / "config_sentence_transformers.json").unlink()
    expected = encode(NAME, ["fee"])
    (record,) = tmp_path.glob("cache/*/.no_exist/*/*.json")
    record.unlink()
    forget_models()
    hub.is_down = True
    assert_array_equal(encode(NAME, ["fee"]), expected)


@pytest.mark.parametrize("name", ["some/other", "other", "./no/such/folder"])
def test_a_wrong_name(hub, name):
    with pytest.raises(ModelUnavailableError, match="Check the name"):
        encode(name, ["fee"])
