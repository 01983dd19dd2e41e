"""The audit stays true while the job goes on, and the review ends."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from skhet import ProactiveLearner


def noisy(n_rows, seed, shift=0.0):
    """Two overlapping classes. In shifted rows, the columns mislead."""
    random = np.random.RandomState(seed)
    X = random.randn(n_rows, 2)
    y = np.where(X[:, 0] + 0.5 * random.randn(n_rows) > 0, "a", "b").astype(object)
    return pd.DataFrame(X + np.array([shift, 0]), columns=["u", "v"]), y


def answer(learner, asked, y):
    return learner.label(asked[0], y[asked[0]])


def start(X, y, seed=0, **parameters):
    learner = ProactiveLearner(LogisticRegression(), "margin", random_state=seed)
    return learner.set_params(**parameters).fit(X).label(range(20), y[:20])


def model_accuracy(learner, y):
    results = learner.results()
    return (results["label"] == y)[results["labelled_by"] == "model"].mean()


def test_the_interval_holds_after_more_labelling():
    misses = []
    for seed in range(12):
        X, y = noisy(700, seed)
        learner = start(X, y, seed)
        answer(learner, learner.audit(200), y)
        for _ in range(4):
            answer(learner, learner.query(n_instances=50), y)
        assert len(learner.queried_indices_) == 220
        estimate, low, high, n = learner.estimate_accuracy()
        truth = model_accuracy(learner, y)
        assert low <= truth <= high and n < 160
        misses.append(estimate - truth)
    assert abs(np.mean(misses)) < 0.02


def test_a_query_that_is_not_answered_leaves_the_audit_whole():
    X, y = noisy(300, 0)
    learner = start(X, y)
    answer(learner, learner.audit(100), y)
    for _ in range(3):
        learner.rank().query(n_instances=50)
    assert learner.estimate_accuracy().n == 100


def test_added_rows_are_a_stratum_of_their_own_also_after_sorting(tmp_path):
    (X, y), (later, y_later) = noisy(600, 0), noisy(600, 1, shift=3)
    learner = start(X, y, journal=tmp_path / "a.db")
    answer(learner, learner.audit(300), y)
    order = np.random.RandomState(0).permutation(1200)
    X, y = pd.concat([X, later]).iloc[order], np.r_[y, y_later][order]
    learner = clone(learner).fit(X)
    assert (order[learner.unaudited_indices_] >= 600).sum() == 600
    with pytest.warns(UserWarning, match="does not stand for 600 rows"):
        _, low, high, _ = learner.estimate_accuracy()
    assert low < model_accuracy(learner, y) < high
    assert learner.results(0.7)["review"][order >= 600].all()

    drawn = learner.audit(100)
    assert (order[drawn[0]] >= 600).all()
    _, low, high, _ = answer(learner, drawn, y).estimate_accuracy()
    assert low < model_accuracy(learner, y) < high < low + 0.2
    shares = learner.estimate_shares().loc["a"]
    assert shares["low"] < np.mean(y == "a") < shares["high"]


@pytest.mark.parametrize(
    ("change", "id_column"),
    [(lambda X: X.drop(columns="w"), None), (lambda X: X.assign(w=0.5), "row_id")],
)
def test_the_audit_and_the_review_follow_their_rows(change, id_column, tmp_path):
    X, y = noisy(400, 0)
    X = X.assign(w=np.sin(np.arange(400)), row_id=np.arange(400))
    learner = ProactiveLearner(journal=tmp_path / "a.db", random_state=0).fit(X[100:])
    answer(learner.label(range(20), y[100:120]), learner.audit(60), y[100:])
    rows = learner.review()[0]
    learner.set_params(id_column=id_column).fit(change(X))
    assert_array_equal(learner.unaudited_indices_, np.arange(100))
    assert_array_equal(learner.review()[0], rows + 100)


def test_a_row_that_was_seen_with_suggestions_is_not_drawn(tmp_path):
    X, y = noisy(60, 0)
    learner = start(X, y, journal=tmp_path / "a.db")
    seen = learner.next_row(annotator="first")
    learner.suggestions([seen])
    drawn = clone(learner).fit(X).audit(60)[0]
    assert len(drawn) == 39 and seen not in drawn


def test_anyone_can_finish_an_audit():
    learner = start(*noisy(60, 0))
    [last] = learner.audit(1, annotator="first")[0]
    assert learner.next_row(annotator="second") == last


def test_each_seat_keeps_a_row_of_its_own():
    learner = start(*noisy(60, 0)).rank()
    rows = [learner.next_row(annotator="first", seat=seat) for seat in "abab"]
    assert rows[0] != rows[1] and rows[:2] == rows[2:]


def test_with_no_promise_the_least_sure_rows_are_marked():
    X, y = noisy(600, 0)
    results = start(X, y).results()
    by_model = results[results["labelled_by"] == "model"]
    kept, marked = (
        by_model["confidence"][by_model["review"] == m] for m in (False, True)
    )
    assert 0.9 <= kept.mean() < 0.902 and marked.max() < kept.min()
    assert "estimate" in results.attrs["summary"]


def test_a_review_counts_down_to_its_promise_across_restarts(tmp_path):
    X, y = noisy(1500, 0)
    learner = start(X, y, journal=tmp_path / "a.db")
    marked = answer(learner, learner.audit(400), y).results(0.9)
    rows = learner.review(0.9)[0]
    assert sorted(rows) == np.flatnonzero(marked["review"]).tolist()
    first, second = (learner.review(annotator=name)[0] for name in "ab")
    assert len({*first, *second}) == 20
    for call in (
        learner.query,
        lambda: learner.results(0.8),
        lambda: learner.review(0.8),
    ):
        with pytest.raises(ValueError, match="resume_labelling"):
            call()

    learner.label(rows[:50], y[rows[:50]])
    assert_array_equal(pickle.loads(pickle.dumps(learner)).review()[0], rows[50:])
    other = clone(learner).set_params(estimator=LogisticRegression(C=1e-9)).fit(X[::-1])
    assert_array_equal(1499 - other.review()[0], rows[50:])
    other.label(1499 - rows[50:], y[rows[50:]])

    assert not learner.review()[0].size and learner.next_row() is None
    results = learner.results()
    by_model = results["labelled_by"] == "model"
    assert not results["review"].any() and model_accuracy(learner, y) >= 0.9
    assert results["label"][by_model].equals(marked["label"][by_model])
    for _ in range(2):
        _, low, high, _ = learner.estimate_accuracy()
        assert low < model_accuracy(learner, y) < high
        other.resume_labelling()
    assert not learner.in_review_ and len(learner.query()[0]) == 10


def test_rows_that_come_during_a_review_are_marked_but_not_listed():
    X, y = noisy(300, 0)
    learner = start(X, y)
    rows = learner.review()[0]
    learner.add_pool(noisy(20, 1)[0]).rename_class("a", "c")
    assert_array_equal(learner.review()[0], rows)
    results = learner.results()
    assert results["review"][300:].all() and set(results["label"]) == {"b", "c"}


def test_the_terminal_works_through_a_review(monkeypatch, capsys):
    learner = start(*noisy(60, 0))
    rows = learner.review()[0]
    monkeypatch.setattr("builtins.input", lambda prompt: "a")
    assert_array_equal(learner.annotate().queried_indices_[20:], rows)
    assert "Review: 1 to go" in capsys.readouterr().out


@pytest.mark.parametrize(("n_strange", "expected"), [(0, True), (20, False)])
def test_it_does_not_stop_while_added_rows_are_strange(n_strange, expected):
    X, y = make_blobs([250, 250, 20], 5, shuffle=False, random_state=0)
    order = np.random.RandomState(0).permutation(500)
    learner = ProactiveLearner(LogisticRegression(), random_state=0).fit(X[order[:400]])
    assert learner.label(range(80), y[order[:80]]).should_stop()
    added = np.r_[order[400:480], 500 : 500 + n_strange]
    assert learner.add_pool(X[added]).should_stop() is expected
