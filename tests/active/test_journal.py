import multiprocessing
import pickle
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import query_curve

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)


@pytest.fixture
def learner(tmp_path):
    return ProactiveLearner(GaussianNB(), "random", journal=tmp_path / "answers.db")


def read_answers(learner):
    with closing(sqlite3.connect(learner.journal)) as connection:
        return pd.read_sql("SELECT * FROM answers", connection)


def test_fit_resumes_from_every_kind_of_event(learner, blobs):
    X, y = blobs
    learner.set_params(random_state=0)  # another seed may draw row 2 for the audit
    learner.fit(X).label([0, 1, 2, 30, 31, 60, 61], y[[0, 1, 2, 30, 31, 60, 61]])
    learner.label(1, "sport").unlabel(2).skip([5, 6]).unskip(6).add_class("chess")
    audited = learner.audit(3)[0]
    learner.label(audited[:2], y[audited[:2]])

    resumed = clone(learner).fit(X)
    assert resumed.labels_[:3].tolist() == ["art", "sport", None]
    assert resumed.skipped_indices_.tolist() == [5]
    for name in ("queried_indices_", "pool_indices_", "classes_", "audit_labels_"):
        assert_array_equal(getattr(resumed, name), getattr(learner, name))
    assert resumed.audit(1)[0] == audited[2]
    assert_array_equal(resumed.predict_proba(X), learner.predict_proba(X))
    answers = read_answers(learner).set_index("position")["label"]
    assert answers[1] == "sport" and 2 not in answers


def test_answers_find_their_rows_after_sorting_and_appending(learner, blobs):
    frame, y = pd.DataFrame(blobs[0], columns=list("abcde")), blobs[1]
    learner.fit(frame[:70]).label(range(0, 70, 5), y[:70:5])
    moved = frame.sort_values("c").iloc[:, ::-1]
    labels = pd.Series(learner.fit(moved).labels_, moved.index).dropna().sort_index()
    assert labels.to_dict() == {row: y[row] for row in range(0, 70, 5)}


def test_answers_without_a_row_are_kept(learner, blobs):
    X, y = blobs
    learner.fit(X).label([0, 1, 30, 31], y[[0, 1, 30, 31]])
    with pytest.warns(UserWarning, match="2 answer.* match no row"):
        learner.fit(X[2:])
    learner.label(0, "art")
    assert learner.fit(X).queried_indices_.tolist() == [0, 1, 30, 31, 2]


def test_keys_do_not_depend_on_the_container(mixed_table, tmp_path):
    paths = (tmp_path / f"{number}.db" for number in range(9))

    def keys(rows):
        learner = ProactiveLearner(DummyClassifier(), journal=next(paths)).fit(rows)
        learner.label(range(rows.shape[0]), ["art"] * rows.shape[0])
        with closing(sqlite3.connect(learner.journal)) as connection:
            return [key for (key,) in connection.execute("SELECT row_key FROM answers")]

    X = np.array([[0, 1, 2], [2, 1, 0], [0, 0, 0], [0, 1, 2]])
    expected = keys(X)
    assert pd.Series(expected).factorize()[0].tolist() == [0, 1, 2, 0]
    for other in (X.astype("float32"), sparse.csr_matrix(X), pd.DataFrame(X)):
        assert keys(other) == expected
    assert keys(pl.from_pandas(mixed_table)) == keys(mixed_table)


def test_an_answer_is_committed_before_the_refit(learner, blobs):
    learner.set_params(estimator=GaussianNB(var_smoothing=-1)).fit(blobs[0])
    with pytest.raises(ValueError, match="kept these answers"):
        learner.label([0, 30], ["art", "finance"])
    with pytest.warns(UserWarning, match="cannot be fitted on the journal"):
        resumed = clone(learner).fit(blobs[0])
    resumed.set_params(estimator=LinearDiscriminantAnalysis())
    with pytest.warns(UserWarning, match="cannot be fitted yet"):
        assert len(clone(resumed).fit(blobs[0]).query()[0]) == 10
    assert resumed.label(1, "art").queried_indices_.tolist() == [0, 30, 1]


def test_a_loaded_learner_and_the_journal_complete_each_other(learner, blobs):
    X, y = blobs
    path = learner.journal
    learner.set_params(journal=None).fit(X).label([0, 1], y[:2])
    saved = pickle.dumps(learner.set_params(journal=path))
    learner.label(0, "sport").label(30, "finance")
    loaded = pickle.loads(saved).label(31, "finance")
    assert loaded.labels_[[0, 1, 30]].tolist() == ["sport", "art", "finance"]
    assert len(read_answers(learner)) == 4


def test_simulations_and_cross_validation_leave_it_alone(learner, blobs):
    X, y = blobs
    learner.set_params(budget=20, random_state=0)

    def experiments():
        simulation = clone(learner).set_params(simulate=True)
        return [
            simulation.fit(X, y).score(X, y),
            *cross_val_score(learner, X, y, cv=2),
            GridSearchCV(simulation, {"batch_size": [10]}, cv=2).fit(X, y).best_score_,
            *query_curve(learner, X, y, cv=2)["mean_test_score"],
        ]

    expected = experiments()
    assert not learner.journal.exists()
    learner.fit(X).label(range(90), y[::-1])
    content = learner.journal.read_bytes()
    assert experiments() == expected
    assert learner.journal.read_bytes() == content


def test_other_files_are_refused_and_left_whole(learner, blobs, tmp_path):
    learner.fit(blobs[0])
    (tmp_path / "notes.txt").write_text("not a database\n" * 20)
    for name, statement in [
        ("answers.db", "PRAGMA user_version = 99"),
        ("shop.db", "CREATE TABLE orders (id)"),
    ]:
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute(statement)
    for name, message in [
        ("answers.db", "version 99"),
        ("shop.db", "another program"),
        ("notes.txt", "no journal"),
    ]:
        content = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match=message):
            learner.set_params(journal=tmp_path / name).fit(blobs[0])
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(OSError, match="its folder"):
        learner.set_params(journal=tmp_path / "absent" / "a.db").fit(blobs[0])


@pytest.mark.parametrize("has_journal", [False, True])
def test_threads_lose_no_answer(has_journal, learner, blobs, few):
    X, y = blobs
    journal = learner.journal if has_journal else None
    learner.set_params(estimator=HeteroEmbeddingClassifier(tol=0.3), journal=journal)
    learner.fit(X, few)
    rows = range(1, 81, 5)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: learner.label(row, y[row]), rows))
    assert sorted(learner.queried_indices_) == list(rows)


def answer(learner, X, rows, n_done):
    learner.fit(X)
    for row in rows:
        learner.label(row, row % 3)
        n_done.value += 1


def start(learner, X, rows):
    context = multiprocessing.get_context("fork")
    n_done = context.RawValue("i", 0)
    process = context.Process(target=answer, args=(learner, X, rows, n_done))
    process.start()
    return process, n_done


@needs_fork
def test_two_killed_writers_lose_no_answer(learner):
    random = np.random.RandomState(0)
    X, n_kept = random.randn(4000, 2), [0, 0]
    for _ in range(6):
        writers = [start(learner, X, range(i + 2 * n_kept[i], 4000, 2)) for i in (0, 1)]
        while any(each.is_alive() and not n_done.value for each, n_done in writers):
            time.sleep(0.005)
        for process, _ in writers:
            time.sleep(random.uniform(0, 0.03))
            process.kill()
            process.join()
        answers = clone(learner).fit(X).answers()
        assert_array_equal(answers["label"], answers["row"] % 3)
        for i, (_, n_done) in enumerate(writers):
            kept = answers["row"][answers["row"] % 2 == i]
            # The one more is an answer whose refit was cut short.
            assert n_done.value > 0 and len(kept) - n_kept[i] - n_done.value in (0, 1)
            n_kept[i] = len(kept)
            assert_array_equal(kept, i + 2 * np.arange(len(kept)))


@needs_fork
def test_two_processes_share_it(learner, blobs):
    X = blobs[0]
    processes = [start(learner, X, range(first, 40, 2))[0] for first in (0, 1)]
    watcher = clone(learner).fit(X)
    for process in processes:
        process.join()
        assert process.exitcode == 0
    assert watcher.query(n_instances=90)[0].min() == 40
    assert_array_equal(watcher.y_training, np.arange(40) % 3)


@pytest.mark.filterwarnings("error")
def test_exported_labels_still_count_as_answers(learner, blobs, few):
    X, y = blobs
    learner.set_params(budget=10, verbose=0).fit(X, few).label(0, "sport").unlabel(15)
    queried = learner.run(y.__getitem__).queried_indices_
    labels = learner.labels_
    for seeds in (labels, few):
        assert_array_equal(learner.fit(X, seeds).queried_indices_, queried)
        assert_array_equal(learner.labels_, labels)


def test_the_journal_wins_over_y_with_a_warning(learner, blobs):
    X, y = blobs
    edited = learner.fit(X).label([0, 1, 30], ["sport", "art", "finance"]).labels_
    edited[0] = "art"
    with pytest.warns(UserWarning, match=r"1 label.*\(row 0: 'art'\).*answers.db"):
        learner.fit(X, edited)
    assert learner.labels_[0] == "sport"
    assert learner.queried_indices_.tolist() == [0, 1, 30]
    assert learner.label(0, y[0]).labels_[0] == "art"


def test_answers_outside_the_classes_wait_for_their_correction(learner, blobs):
    X, y = blobs
    rows, other = [0, 1, 2, 3, 30], clone(learner).fit(X)
    learner.set_params(classes=["art", "finance"]).fit(X).label(0, "finance")
    other.label(rows, ["atr", "rat", "chess", "art", "finance"])
    message = r"3 answer.*answers.db.*row 0: 'atr', row 1: 'rat', row 2: 'chess'"
    with pytest.warns(UserWarning, match=message):
        assert len(learner.query()[0]) == 10
    with pytest.warns(UserWarning, match=message):
        learner.fit(X)
    assert learner.labels_[rows].tolist() == ["finance", None, None, "art", "finance"]
    assert len(read_answers(learner)) == 6
    learner.label(0, y[0]).unlabel(1).add_class("chess")
    for each in (learner, clone(learner).fit(X)):
        assert each.labels_[rows].tolist() == ["art", None, "chess", "art", "finance"]


def test_a_second_task_is_refused(learner, blobs, few):
    X, y = blobs
    learner.set_params(classes=["yes", "no"]).fit(X)  # no answer has bound it yet
    learner.set_params(classes=None).fit(X, few).label([1, 31], y[[1, 31]])
    moods = np.where(few == "art", "glad", np.where(few == "sport", "sad", None))
    for classes, seeds in [
        (["glad", "sad", "art"], None),
        (None, moods),
        (["art", "sport"], np.full((90, 2), np.nan)),
    ]:
        with pytest.raises(ValueError, match="belongs to another task"):
            ProactiveLearner(classes=classes, journal=learner.journal).fit(X, seeds)
    assert learner.set_params(classes=[*set(y), "golf"]).fit(X).labels_[1] == "art"


def test_a_second_task_is_refused_if_neither_lists_its_classes(learner, blobs):
    X, y = blobs
    learner.fit(X).label([1, 31], y[[1, 31]])
    moods = ["glad", None, "sad"] + [None] * 87
    with pytest.raises(ValueError, match="belongs to another task"):
        learner.fit(X, moods)
    classes = ["art", "finance", "glad", "sad"]
    assert learner.set_params(classes=classes).fit(X, moods).labels_[1] == "art"


def test_a_learner_that_is_loaded_elsewhere_starts_no_journal(
    learner, blobs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    learner.set_params(journal="answers.db").fit(blobs[0]).label(0, "art")
    saved = pickle.dumps(learner)
    learner.label(1, "art")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert len(pickle.loads(saved).answers()) == 2
    (tmp_path / "answers.db").rename(tmp_path / "moved.db")
    for each in pickle.loads(saved), learner:
        with pytest.raises(OSError, match=r"[Mm]ove"):
            each.query()
    assert not list(tmp_path.glob("**/answers.db"))
    learner.set_params(journal=tmp_path / "moved.db").label(2, "art")
    assert len(read_answers(learner)) == 3


def test_an_answer_that_could_not_be_written_is_written_later(learner, blobs, tmp_path):
    learner.fit(blobs[0]).journal.rename(tmp_path / "away")
    with pytest.raises(OSError, match="Cannot use the journal"):
        learner.label(0, "art")
    (tmp_path / "away").rename(learner.journal)
    assert len(read_answers(learner.label(1, "art"))) == 2


def test_a_reader_blocks_no_answer(learner, blobs, monkeypatch):
    monkeypatch.setattr("skhet.active._journal._WAIT_SECONDS", 0)
    learner.fit(blobs[0]).label([0, 1], ["art", "art"])
    with closing(sqlite3.connect(learner.journal)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT * FROM events").fetchone()
        assert len(clone(learner).fit(blobs[0]).label(2, "art").answers()) == 3


def test_a_file_that_is_cut_off_is_called_damaged(learner, blobs):
    whole = learner.fit(blobs[0]).label(range(90), blobs[1]).journal.read_bytes()
    for length in (1, 512, 4096, len(whole) - 4096, len(whole) - 512, len(whole) - 1):
        learner.journal.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            learner.fit(blobs[0])
        assert learner.journal.read_bytes() == whole[:length]


def test_a_sound_file_of_any_length_opens(learner, blobs):
    learner.fit(blobs[0]).label([0, 1], ["art", "art"])
    with closing(sqlite3.connect(learner.journal)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM"
        )
    with learner.journal.open("ab") as file:
        file.write(bytes(100))  # as a write that failed in mid-page leaves it
    assert len(clone(learner).fit(blobs[0]).answers()) == 2


def test_a_backup_that_is_restored_gets_the_later_answers(learner, blobs, tmp_path):
    learner.fit(blobs[0]).label([0, 1], ["art", "art"])
    shutil.copy(learner.journal, tmp_path / "backup")
    learner.label(3, "art")
    shutil.copy(tmp_path / "backup", learner.journal)
    clone(learner).fit(blobs[0]).label(7, "art")
    learner.label(9, "art").label(3, "sport")
    for each in learner, clone(learner).fit(blobs[0]):
        labels = {row: y for row, y in enumerate(each.labels_) if y}
        assert labels == {0: "art", 1: "art", 3: "sport", 7: "art", 9: "art"}


def test_another_journal_in_its_place_is_left_alone(learner, blobs, tmp_path):
    other = clone(learner).set_params(journal=tmp_path / "other.db")
    other.fit(blobs[0]).label([5, 6, 7], ["yes"] * 3)
    learner.fit(blobs[0]).label(0, "art")
    shutil.copy(other.journal, learner.journal)
    with pytest.raises(OSError, match="replaced by another"):
        learner.label(0, "sport")
    assert read_answers(learner)["label"].tolist() == ["yes"] * 3


@needs_fork
def test_a_saved_learner_and_the_cache_are_private(blobs, few, tmp_path):
    classifier = HeteroEmbeddingClassifier(memory=tmp_path / "cache")
    ProactiveLearner(classifier).fit(blobs[0], few).save(tmp_path / "saved")
    for name in "saved", "cache", "cache/joblib":
        assert not (tmp_path / name).stat().st_mode & 0o077


@needs_fork
def test_only_its_owner_can_read_it_unless_they_allow_more(learner, blobs):
    assert learner.fit(blobs[0]).journal.stat().st_mode & 0o777 == 0o600
    learner.journal.chmod(0o664)
    assert learner.fit(blobs[0]).label(0, "a").journal.stat().st_mode & 0o777 == 0o664
