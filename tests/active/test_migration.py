"""Journals of each version, as saved/write_journal.py wrote them. Never redo them."""

import multiprocessing
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from skhet import ProactiveLearner
from skhet._legacy.journal import upgrade_journal
from tests.saved.write_journal import tickets

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copyfile(SAVED / "journal1.db", tmp_path / "answers.db"))


def resume(path, X=None, estimator=None):
    table, y = tickets()
    learner = ProactiveLearner(estimator, "random", journal=path)
    return learner.fit(table if X is None else X, y)


def assert_whole(learner):
    labels = {row: y for row, y in enumerate(learner.labels_) if y}
    assert labels == {0: "a", 1: "c", 3: "a", 10: "b", 12: "c", 39: "b"}
    assert learner.queried_indices_.tolist() == [0, 1, 3, 39]
    assert learner.audit_indices_.tolist() == [4, 7, 24, 13]
    assert learner.audit_labels_[[4, 7, 24, 13]].tolist() == ["a", "b", None, None]
    assert learner.skipped_indices_.tolist() == [5, 24]
    assert learner.classes_.tolist() == ["a", "b", "c", "d"]


@pytest.mark.filterwarnings("ignore:The names of these classes")
def test_version_2_opens_whole(path):
    shutil.copyfile(SAVED / "journal2.db", path)
    assert_whole(resume(path))
    assert b"example.com" not in path.read_bytes()
    with pytest.warns(UserWarning, match="have no answer"):
        assert resume(path).estimate_accuracy().n == 2


def test_version_3_opens_whole(path):
    shutil.copyfile(SAVED / "journal3.db", path)
    learner = resume(path, estimator=DummyClassifier())
    labels = {row: y for row, y in enumerate(learner.labels_) if y}
    earlier = {0: "a", 1: "c", 3: "a", 10: "b", 12: "c", 39: "b"}
    assert labels == earlier | {20: "b", 22: "f", 23: "f"}
    assert learner.classes_.tolist() == ["a", "b", "c", "f"]
    assert learner.audit_labels_[[4, 7, 24, 13]].tolist() == ["a", "b", None, None]
    assert learner.skipped_indices_.tolist() == [5, 24]
    assert learner.entries([20])["annotator"].tolist() == ["third"]
    assert learner.disagreements().empty
    with pytest.raises(ValueError, match="review is under way"):
        learner.query()
    assert len(learner.review()[0]) == 27


@pytest.mark.filterwarnings("ignore:The names of these classes")
def test_it_is_migrated_whole_and_then_follows_its_rows(path):
    path.chmod(0o644)
    assert_whole(resume(path))
    assert b"example.com" not in path.read_bytes()
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600
    learner = resume(path, tickets()[0].drop(columns="amount"))
    assert_whole(learner)
    assert learner.label(1, "b").disagreements().empty


@pytest.mark.parametrize("is_opened_first", [True, False])
def test_an_older_audit_never_stands_for_later_rows(is_opened_first, path):
    shutil.copyfile(SAVED / "journal2.db", path)
    table = tickets()[0]
    if is_opened_first:
        resume(path, estimator=DummyClassifier())
    later = table[:10].assign(text=[f"a later ticket, number {n}" for n in range(10)])
    learner = ProactiveLearner(DummyClassifier(), journal=path)
    unaudited = learner.fit(pd.concat([later, table])).unaudited_indices_
    assert set(unaudited) >= set(range(10))
    assert (len(unaudited) < 20) == is_opened_first


def test_rows_that_are_absent_at_the_migration_come_back(path):
    with pytest.warns(UserWarning, match="match no row"):
        ProactiveLearner(DummyClassifier(), journal=path).fit(tickets()[0][20:])
    assert_whole(resume(path, estimator=DummyClassifier()))


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_kill_during_the_migration_loses_nothing(path, monkeypatch):
    def upgrade_and_die(connection, *arguments):
        connection.execute("PRAGMA cache_size = 1")  # so that the file itself changes
        upgrade_journal(connection, *arguments)
        os._exit(9)

    with monkeypatch.context() as patch:
        patch.setattr("skhet.active._journal.upgrade_journal", upgrade_and_die)
        process = multiprocessing.get_context("fork").Process(
            target=resume, args=[path]
        )
        process.start()
        process.join()
    assert process.exitcode == 9
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
    assert_whole(resume(path, estimator=DummyClassifier()))
