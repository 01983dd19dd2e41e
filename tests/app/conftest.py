import shutil
import threading
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skhet.app.__main__ import main
from skhet.app._server import Server
from tests.app.command import task_of

# It skips the tests that import it, but only if collecting it has not begun the import.
collect_ignore = ["page.py"]

WORDS = {
    "billing": "billing invoice charge refund payment price receipt",
    "delivery": "delivery parcel courier late tracking package address",
    "login": "login password account reset locked username code",
}

# The page's clock moves only when a test says so, and its pauses are short.
CLOCK = """
window.clock = { now: 0 };
performance.now = () => clock.now;
const later = setTimeout;
window.setTimeout = (call, ms, ...rest) => later(call, ms / 4, ...rest);
"""


@pytest.fixture
def tickets():
    """Ninety tickets, each of whose messages starts with its topic."""
    rng = np.random.default_rng(0)
    topics = list(WORDS) * 30
    messages = [
        " ".join([topic, *rng.choice(WORDS[topic].split(), 6)]) for topic in topics
    ]
    ids = [f"{i:04}" for i in range(len(topics))]
    return pd.DataFrame({"ticket_id": ids, "message": messages, "Topic": topics})


@pytest.fixture
def few(tickets, tmp_path, monkeypatch):
    """A sheet in the working folder, whose first twelve rows have a label."""
    monkeypatch.chdir(tmp_path)
    few = tickets.assign(Topic=tickets["Topic"].where(tickets.index < 12))
    few.to_csv("in.csv", index=False)
    return few


class HashedWords:
    """Stands in for the models of "auto". `control` is no part of its identity."""

    control = None

    def encode(self, texts):
        control = self.control
        messages = [text for text in texts if text in control.messages]
        if messages:
            # The first step passes, and the others wait for the test.
            if control.encoded:
                assert control.go_on.wait(60)
            control.encoded += messages
        vectors = np.zeros((len(texts), 32))
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[zlib.crc32(word.encode()) % 32] += 1
        return vectors


@pytest.fixture
def auto(tickets, monkeypatch):
    """Make "auto" choose `HashedWords`, which reads the tickets in several steps.

    `encoded` lists the messages that it was given. Clear `go_on` to hold it up.
    """
    control = SimpleNamespace(
        messages=set(tickets["message"]),
        encoded=[],
        go_on=threading.Event(),
        model=HashedWords(),
    )
    control.go_on.set()
    monkeypatch.setattr(HashedWords, "control", control)
    monkeypatch.setattr("skhet.app._vectors._STEP_WORK", 2000)
    monkeypatch.setattr(
        "skhet.reading._encoder_choice.choose_encoders",
        lambda samples: [control.model] if any(samples) else [],
    )
    yield control
    control.go_on.set()


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Give later processes no model, and forbid them to look for one."""
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "no models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def while_serving(monkeypatch):
    """Return a function that runs `skhet label` until `visit(server)` has ended."""

    def run(visit, *options, file="in.csv"):
        def wait(server):
            try:
                visit(server)
            except Exception as error:  # the command would make a status of it
                raise AssertionError from error
            finally:
                server.close()

        monkeypatch.setattr(Server, "wait", wait)
        assert main(["label", file, "--column", "Topic", "--no-browser", *options]) == 0

    return run


@pytest.fixture
def serve():
    """Return a function that serves a sheet. Calling it again is a restart."""
    servers = []

    def serve(*options, file="in.csv"):
        for server in servers:
            server.close()
        servers.append(Server(task_of(file, "Topic", *options), "127.0.0.1", 0))
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def join(chromium):
    """Return a function that opens the page as one more person."""
    errors = []

    def join(url, name="Ana", **device):
        context = chromium.new_context(**device)
        context.add_init_script(CLOCK)
        context.on("weberror", lambda problem: errors.append(problem.error))
        page = context.new_page()
        page.goto(url)
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        page.locator("#label").wait_for()
        return page

    yield join
    for context in chromium.contexts:
        context.close()
    assert not errors
