"""The page's server, through HTTP."""

import json
import sys
import threading
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from skhet import ProactiveLearner
from skhet._exceptions import InputError

urlopen = build_opener(ProxyHandler({})).open


@pytest.fixture
def served(tickets, monkeypatch):
    """A learner with classes that are numbers, and its server, as in a notebook."""
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    monkeypatch.setattr("webbrowser.open", lambda url: True)
    learner = ProactiveLearner(random_state=0)
    learner.fit(tickets["message"].tolist(), [0, 1, 2] * 2 + [None] * 84)
    server = learner.serve()
    yield learner, server
    server.close()


def call(url, action, headers=(), **body):
    headers = {"Content-Type": "application/json", **dict(headers)}
    data = json.dumps({"name": "first", **body}).encode()
    with urlopen(Request(f"{url}api/{action}", data, headers), timeout=30) as response:
        return json.load(response)


def next_row(url, name="first"):
    return call(url, "row", name=name)["row"]


def test_only_the_link_admits_and_only_from_the_page(served):
    learner, server = served
    assert server.url.startswith("http://127.0.0.1:")
    root = server.url.rsplit("/", 2)[0]
    answer = {"row": 50, "labels": ["0"]}
    for status, attempt in [
        (403, lambda: urlopen(f"{root}/")),
        (403, lambda: urlopen(f"{root}/page/main.js")),
        (403, lambda: call(f"{root}/%C3%A9/", "label", **answer)),
        (
            403,
            lambda: call(
                server.url, "label", {"Origin": "http://other.test"}, **answer
            ),
        ),
        (
            415,
            lambda: call(server.url, "label", {"Content-Type": "text/plain"}, **answer),
        ),
        (404, lambda: call(server.url, "_changed")),
        (400, lambda: call(server.url, "label", row=50, labels=["7"])),
        (400, lambda: call(server.url, "label", row=90, labels=["0"])),
        (400, lambda: call(server.url, "row", row=-1)),
        (400, lambda: call(server.url, "label", name=" ", **answer)),
    ]:
        with pytest.raises(HTTPError, match=str(status)) as caught:
            attempt()
        caught.value.close()
    assert learner.answers().empty
    with urlopen(server.url) as page:
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    server.close()
    with pytest.raises(URLError, match="refused"):
        urlopen(server.url)


def test_an_answer_is_kept_once_and_does_not_wait_for_the_model(served, monkeypatch):
    learner, server = served
    row = next_row(server.url)["position"]
    assert next_row(server.url, "second")["position"] != row
    release = threading.Event()
    monkeypatch.setattr(learner, "rank", lambda _: release.wait())
    for _ in range(2):
        following = call(server.url, "label", row=row, labels=["2"])["row"]
    release.set()
    assert following["position"] != row
    answers = learner.answers()[["row", "annotator", "label"]]
    assert answers.to_numpy().tolist() == [[row, "first", 2]]


def test_the_second_to_settle_a_row_is_told(served):
    learner, server = served
    learner.label(50, 0, annotator="first").label(50, 1, annotator="second")
    seen = {"row": 50, "seen": call(server.url, "row", row=50)["revision"]}
    call(server.url, "label", labels=["0"], **seen)
    with pytest.raises(HTTPError) as caught:
        call(server.url, "label", name="second", labels=["1"], **seen)
    with caught.value as response:
        assert b"Someone else has answered or settled" in response.read()
    assert learner.answers()["label"].tolist() == [0]
    call(server.url, "undo")
    assert learner.answers()["label"].tolist() == [0, 1]


def test_the_page_gets_no_advice_that_needs_python(served, monkeypatch):
    def fail(*_, **__):
        raise InputError(
            "It cannot be done. Try later.", in_python="Or set journal=None."
        )

    learner, server = served
    monkeypatch.setattr(learner, "skip", fail)
    with pytest.raises(HTTPError) as caught:
        call(server.url, "skip", row=50)
    with caught.value as response:
        assert response.read() == b"It cannot be done. Try later."


def test_an_audit_row_comes_first_and_without_a_suggestion(served):
    learner, server = served
    assert next_row(server.url)["chances"]
    row = call(server.url, "audit", n=84)["row"]
    assert row["position"] in learner.audit_indices_
    assert row["chances"] == []


def test_one_labelled_class_is_not_suggested_as_certain(few, serve):
    few.assign(Topic=["A"] + [None] * 89).to_csv("in.csv", index=False)
    assert next_row(serve("--classes=A,B,C").url)["chances"] == []
    few.assign(Topic=["A", "B"] + [None] * 88).to_csv("in.csv", index=False)
    assert next_row(serve("--classes=A,B,C").url)["chances"]
