"""The command's encoders: the hand-over, the kept vectors, and each failure."""

import json
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import joblib
import numpy as np
import pandas as pd
import pytest

from skhet.app.__main__ import main

urlopen = build_opener(ProxyHandler({})).open
EXPORT = ["export", "in.csv", "--column", "Topic", "--out", "out.csv"]
CACHE = Path("in.csv.skhet-cache")


def call(url, action, name="first", **body):
    data = json.dumps({"name": name, **body}).encode()
    request = Request(f"{url}api/{action}", data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as response:
        return json.load(response)


def await_notice(url, is_awaited=lambda notice: not notice["is_busy"]):
    for _ in range(1200):
        with urlopen(f"{url}api/notice", timeout=30) as response:
            notice = json.load(response)
        if is_awaited(notice):
            return notice["text"]
        time.sleep(0.05)
    raise AssertionError(notice)


def has_begun(notice):
    return "% done" in notice["text"]


def test_the_hand_over_loses_nothing(few, tickets, auto, while_serving):
    def answer(url, name, row):
        labels = [tickets["Topic"][row["position"]]]
        return call(url, "label", name, row=row["position"], labels=labels)["row"]

    def state(server):
        learner = server.desk.learner
        indices = learner.audit_indices_, learner.skipped_indices_
        return (
            learner.answers().to_dict(),
            [each.tolist() for each in (*indices, learner.pool_indices_)],
            learner.class_descriptions_,
            learner.classes_.tolist(),
            [call(server.url, "row", name)["row"]["position"] for name in "ab"],
        )

    def visit(server):
        url = server.url
        await_notice(url, has_begun)
        row = call(url, "row", "a")["row"]
        assert row["chances"]
        row = answer(url, "a", row)
        call(url, "skip", "a", row=row["position"])
        call(url, "add_classes", classes=[{"name": "spam", "description": "adverts"}])
        call(url, "remove_class", label="other")
        answer(url, "b", call(url, "audit", "b", n=5)["row"])
        before = state(server)
        assert server.desk.learner.estimator_.encoder is None

        auto.go_on.set()
        assert "now uses the meaning" in await_notice(url)
        assert server.desk.learner.estimator_.encoder == "auto"
        assert state(server) == before
        answer(url, "a", call(url, "row", "a")["row"])

    auto.go_on.clear()
    while_serving(visit, "--classes", "other")
    assert main(EXPORT) == 0
    result = pd.read_csv("out.csv")
    assert (result["labelled_by"] == "person").sum() == 15
    assert sorted(auto.encoded) == sorted(auto.messages)


def test_an_answer_during_the_new_learners_fit_is_kept(
    few, auto, while_serving, monkeypatch
):
    def visit(server):
        take_up = server.desk.take_up

        def answer_and_take_up(learner):
            call(server.url, "label", row=50, labels=["login"])
            take_up(learner)

        monkeypatch.setattr(server.desk, "take_up", answer_and_take_up)
        auto.go_on.set()
        assert "now uses the meaning" in await_notice(server.url)
        assert call(server.url, "row", row=50)["row"]["mine"] == ["login"]

    auto.go_on.clear()
    while_serving(visit)


def test_vectors_are_kept_privately_and_once(few, tickets, auto):
    CACHE.mkdir(0o755)
    assert main([*EXPORT, "--model", "model.joblib"]) == 0
    assert list(pd.read_csv("out.csv")["Topic"]) == list(tickets["Topic"])
    assert sorted(auto.encoded) == sorted(auto.messages)
    model = joblib.load("model.joblib")
    assert (model.encoder, model.memory) == ("auto", None)
    files = [path for path in CACHE.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert path.read_bytes().startswith(b"SQLite format 3")
        assert b"billing" not in path.read_bytes()
    if os.name == "posix":
        for path in [CACHE, *CACHE.rglob("*")]:
            mode = stat.S_IMODE(path.stat().st_mode)
            assert mode == (0o600 if path in files else 0o700)

    auto.encoded.clear()
    auto.model = type(auto.model)()  # as in a new process
    few.rename(columns={"Topic": "Mood"}).to_csv("in.csv", index=False)
    assert main(["export", "in.csv", "--column", "Mood", "--out", "out.csv"]) == 0
    assert not auto.encoded


def test_it_works_where_the_folder_cannot_be_made(few, auto):
    CACHE.write_text("in the way")
    assert main(EXPORT) == 0
    assert sorted(auto.encoded) == sorted(auto.messages)


STUCK = """
import time
import numpy as np
import skhet.app._vectors, skhet.reading._encoder_choice
from concurrent.futures import ThreadPoolExecutor
from skhet.app.__main__ import main

steps = []
class Stuck:
    def encode(self, texts):
        steps.append(len(texts) > 3)
        if sum(steps) > 1:  # Python's exit waits for such a thread
            ThreadPoolExecutor().submit(time.sleep, 600).result()
        return np.ones((len(texts), 4))

model = Stuck()
skhet.app._vectors._STEP_WORK = 2000
skhet.reading._encoder_choice.choose_encoders = lambda samples: [model]
raise SystemExit(main())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_does_not_wait_for_the_encoder_and_keeps_its_vectors(few):
    line = ["label", "in.csv", "--column", "Topic", "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-c", STUCK, *line],
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background passes on that it ignores the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = next(line for line in process.stdout if "http" in line).split()[-1]
            await_notice(url, has_begun)
            call(url, "row")
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
    [path] = CACHE.rglob("*.sqlite")
    with closing(sqlite3.connect(path)) as database:
        assert 0 < database.execute("SELECT COUNT(*) FROM rows").fetchone()[0] < 90


def test_export_without_the_models_says_so_once_and_uses_words(few, tickets, offline):
    command = [sys.executable, "-m", "skhet.app", *EXPORT]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    [line] = done.stderr.splitlines()
    assert "goes on with words alone" in line
    assert "encoder=" not in line
    assert list(pd.read_csv("out.csv")["Topic"]) == list(tickets["Topic"])


@pytest.mark.parametrize(
    "broken", ["skhet.columns._text.encode", "skhet.ProactiveLearner.utilities"]
)
def test_any_failure_leaves_the_page_its_words(
    few, auto, while_serving, monkeypatch, capsys, broken
):
    def fail(*_, **__):
        raise RuntimeError("It broke.")

    def visit(server):
        assert await_notice(server.url).endswith(". It broke.")
        assert server.desk.learner.estimator_.encoder is None
        assert call(server.url, "label", row=50, labels=["login"])["row"]["chances"]

    monkeypatch.setattr(broken, fail)
    while_serving(visit)
    assert capsys.readouterr().err.count("It broke.") == 1


def test_none_and_sheets_without_text_use_no_model(few, auto, while_serving, capsys):
    def visit(server):
        assert await_notice(server.url) == ""

    while_serving(visit, "--encoder", "None")
    assert main(EXPORT) == 0
    assert "As before: --encoder None" in capsys.readouterr().out
    few.assign(message=few.index % 3).to_csv("in.csv", index=False)
    assert main([*EXPORT, "--encoder", "some/model"]) == 1
    assert "give --encoder auto" in capsys.readouterr().err
    assert main([*EXPORT, "--encoder", "auto"]) == 0
    while_serving(visit, "--encoder", "")
    assert not auto.encoded
    assert not CACHE.exists()


def test_export_without_labels_fails_before_it_encodes(few, auto):
    assert main(["export", "in.csv", "--column", "Mood", "--out", "out.csv"]) == 1
    assert not auto.encoded


def test_a_wrong_name_fails_before_anyone_answers(few, offline, tmp_path):
    line = ["label", "in.csv", "--column", "Topic", "--no-browser"]
    command = [sys.executable, "-m", "skhet.app", *line, "--encoder", "no/such-model"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    [error] = done.stderr.splitlines()
    assert "no/such-model" in error
    assert not list(tmp_path.glob("*.skhet*"))


def test_a_sheet_with_no_class_yet_takes_up_the_vectors(few, auto, while_serving):
    def visit(server):
        assert "now uses the meaning" in await_notice(server.url)
        assert call(server.url, "row")["row"]

    few.assign(Topic=None).to_csv("in.csv", index=False)
    while_serving(visit)
    while_serving(visit, "--tags", "--column", "Tags")


def test_a_named_encoder_is_taken_up_too(few, make_bert, while_serving):
    def visit(server):
        assert "now uses the meaning" in await_notice(server.url)
        assert server.desk.learner.estimator_.encoder == folder

    folder = str(make_bert())
    while_serving(visit, "--encoder", folder)
    assert main([*EXPORT, "--model", "model.joblib"]) == 0
    assert joblib.load("model.joblib").encoder == folder


class MeanColour:
    """Stands in for the model with which "auto" reads pictures."""

    def encode(self, images):
        return [np.mean(image, axis=(0, 1)) / 255 for image in images]


@pytest.fixture
def album(few, tickets, monkeypatch):
    """A sheet in another folder, with a picture whose colour tells each row's topic."""
    pillow = pytest.importorskip("PIL.Image")
    monkeypatch.setattr("skhet.pretrained._vision.AUTO_IMAGE_MODEL", MeanColour())
    Path("album/photos").mkdir(parents=True)
    paths = [f"photos/{row}.png" for row in few.index]
    for row, path in enumerate(paths):
        colour = np.roll([255, row, 0], row % 3).tolist()
        pillow.new("RGB", (8, 8), tuple(colour)).save(Path("album", path))
    album = few.assign(photo=paths)
    album[["photo", "Topic"]].to_csv("album/in.csv", index=False)
    return album


def test_pictures_are_found_from_the_sheet_even_after_a_move(
    album, tickets, while_serving, capsys
):
    def visit(server):
        call(server.url, "label", row=50, labels=["login"])
        assert "meaning of the pictures" in await_notice(server.url)
        reply = call(server.url, "label", row=51, labels=["billing"])
        assert reply["n_labelled"] == 14

    while_serving(visit, file="album/in.csv")
    Path("album").rename("moved")
    line = ["export", "moved/in.csv", *EXPORT[2:]]
    assert main([*line, "--model", "model.joblib"]) == 0
    result = pd.read_csv("out.csv")
    assert list(result["Topic"]) == list(tickets["Topic"])
    assert list(result["photo"]) == list(album["photo"])
    assert b"_SheetPath" not in Path("model.joblib").read_bytes()
    assert main([*line, "--encoder", "none"]) == 0
    assert (pd.read_csv("out.csv")["labelled_by"] == "person").sum() == 14
    assert not capsys.readouterr().err


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("no")])
def test_a_bad_picture_is_named_and_leaves_the_page_its_texts(
    album, auto, while_serving, capsys, spoil
):
    def visit(server):
        assert "picture in row 42 of column 'photo'" in await_notice(server.url)
        assert server.desk.learner.estimator_.encoder == "auto"
        assert call(server.url, "label", row=40, labels=["delivery"])["row"]

    album.to_csv("album/in.csv", index=False)
    spoil(Path("album/photos/40.png"))
    while_serving(visit, file="album/in.csv")
    line = ["export", "album/in.csv", *EXPORT[2:]]
    capsys.readouterr()
    assert main(line) == 1
    assert "picture in row 42 " in capsys.readouterr().err
    album.replace("photos/40.png", "").to_csv("album/in.csv", index=False)
    assert main(line) == 0


def test_a_column_of_absent_pictures_is_named(album, auto, capsys):
    album.to_csv("in.csv", index=False)
    assert main(EXPORT) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert "'photo' names pictures that are not there" in line
