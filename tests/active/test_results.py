import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from skhet import ProactiveLearner
from skhet.active._mathematics import (
    count_certified,
    level_of_each_test,
    prediction_powered_shares,
    stratified_weights,
)
from skhet.target._family import TAGS


@pytest.fixture
def effort():
    """A learner of 2,000 rows whose labels overstate the rare class, and the truth."""
    random = np.random.RandomState(0)
    y = np.where(random.rand(2000) < 0.2, "rare", "usual")
    X = pd.DataFrame({"x": random.randn(2000) + 2 * (y == "rare")}, np.arange(2000) + 7)
    rows = [*np.flatnonzero(y == "rare")[:20], *np.flatnonzero(y == "usual")[:10]]
    learner = ProactiveLearner(LogisticRegression(), random_state=0)
    return learner.fit(X).label(rows, y[rows]), X, y


def audit(learner, y, n):
    indices, _ = learner.audit(n)
    return learner.label(indices, y[indices])


def test_a_persons_label_wins_also_in_the_audit(effort):
    learner, X, y = effort
    results = audit(learner, y, 50).results()
    assert results.columns.tolist() == ["label", "confidence", "labelled_by", "review"]
    assert results.index.equals(X.index)
    by_person = (results["labelled_by"] == "person").to_numpy()
    assert not results["review"][by_person].any()
    assert by_person.sum() == 80 and (results["label"] == y)[by_person].all()
    assert (results["label"] == learner.predict(X))[~by_person].all()
    assert (results["confidence"] == learner.predict_proba(X).max(1))[~by_person].all()


def test_a_small_audit_marks_all_and_says_how_many_more_may_do(effort):
    learner, _, y = effort
    with pytest.warns(UserWarning, match=r"audit's 0 answers .* call audit\(\d+\)"):
        learner.results(accuracy=0.9)
    with pytest.warns(UserWarning, match="audit's 20 answers"):
        results = audit(learner, y, 20).results(accuracy=0.9)
    assert (results["review"] == (results["labelled_by"] == "model")).all()

    results = audit(learner, y, results.attrs["n_more_audit"]).results(accuracy=0.9)
    by_model = results[results["labelled_by"] == "model"].assign(
        truth=pd.Series(y, results.index)
    )
    kept, marked = (by_model[by_model["review"] == flag] for flag in (False, True))
    assert len(kept) > 400 and (kept["label"] == kept["truth"]).mean() >= 0.9
    assert kept["confidence"].min() >= marked["confidence"].max()


def test_the_audit_vouches_for_no_later_or_skipped_row(effort):
    learner, X, y = effort
    skipped = learner.pool_indices_[X["x"].to_numpy()[learner.pool_indices_].argmin()]
    review = (
        audit(learner.skip(skipped), y, 400).add_pool(X[:5] - 9).results(0.8)["review"]
    )
    assert review.iloc[skipped] and review.iloc[-5:].all() and not review.all()


@pytest.mark.parametrize("rates", [(0.11, 0.11), (0.0, 0.4)])
def test_the_promise_is_seldom_broken(rates):
    random, n_broken = np.random.RandomState(0), 0
    for _ in range(150):
        is_wrong = random.rand(2000) < np.linspace(*rates, 2000)
        is_audited = random.permutation(2000) < 100
        n = count_certified(is_audited, is_wrong & is_audited, 0.9, 0.05)
        n_broken += is_wrong[~is_audited][:n].sum() > 0.1 * n
    assert n_broken <= 0.07 * 150


def test_the_level_is_lowered_only_if_there_are_several_ways_to_pass():
    assert level_of_each_test(60, 0.05) == 0.05
    assert 0.005 < level_of_each_test(500, 0.05) < 0.02


def test_shares_correct_the_models_bias(effort):
    learner, X, y = effort
    with pytest.raises(ValueError, match="estimate_shares needs answers"):
        learner.estimate_shares()
    shares, truth = audit(learner, y, 200).estimate_shares(), np.mean(y == "rare")
    assert shares["estimate"].sum() == pytest.approx(1)
    assert shares["low"]["rare"] < truth < shares["high"]["rare"]
    assert np.mean(learner.predict(X) == "rare") > shares["high"]["rare"]
    exact = learner.label(range(2000), y).estimate_shares()
    assert exact.loc["rare"].tolist() == [truth] * 3


def test_the_intervals_cover_and_a_good_model_narrows_them():
    random, found = np.random.RandomState(0), []
    for _ in range(300):
        p = random.beta(0.1, 0.4, (1000, 1))
        y = random.rand(1000, 1) < p
        weighting = stratified_weights(np.zeros(80), np.zeros(920))
        ours, alone = (
            prediction_powered_shares(y[:80], q[:80], q[80:], *weighting, 0.95, TAGS)[
                1:, 0
            ]
            for q in (p**0.5, 0 * p)
        )
        found.append(
            [ours[0] <= y[80:].mean() <= ours[1], np.ptp(ours) / np.ptp(alone)]
        )
    covered, width = np.mean(found, axis=0)
    assert covered >= 0.93 and width < 0.8


def test_tags():
    X = np.random.RandomState(0).choice([-3.0, 3.0], (300, 2)) + np.random.RandomState(
        1
    ).rand(300, 2)
    y = np.fromiter((np.array(["a", "b"])[row].tolist() for row in X > 0), object)
    learner = ProactiveLearner(
        OneVsRestClassifier(LogisticRegression()), random_state=0
    )
    results = audit(learner.fit(X).label(range(20), y[:20]), y, 50).results(0.9)
    assert results["label"].tolist() == y.tolist() and not results["review"].any()
    shares = learner.estimate_shares()["estimate"]
    np.testing.assert_allclose(shares, (X > 0).mean(axis=0), atol=0.02)


def test_a_label_goes_only_to_copies_that_agree_and_have_content():
    X = pd.DataFrame({"x": [1.0] * 3 + [2.0] * 3 + [np.nan] * 2})
    y = ["a", "b", None, "b", "b", None, "a", None]
    results = ProactiveLearner(DummyClassifier()).fit(X, y).results()
    by_model = results[results["labelled_by"] == "model"]
    assert by_model.index.tolist() == [2, 7] and (by_model["confidence"] < 1).all()


def test_a_disputed_label_is_as_sure_as_people_agree():
    learner = ProactiveLearner(DummyClassifier()).fit(
        [[0], [0], [1]], [None, None, "b"]
    )
    for name, label in zip("wxyz", "aaab", strict=True):
        learner.label(0, label, annotator=name, refit=False)
    assert learner.results()["confidence"].tolist() == [0.75, 0.75, 1]
    assert learner.results()["review"].tolist() == [True, True, False]
    assert (learner.label(0, "a", settle=True).results()["confidence"] == 1).all()


@pytest.mark.parametrize("n_labels", [1, 20])
def test_labels_of_one_listed_class_vouch_for_no_row(n_labels):
    X, y = load_wine(return_X_y=True)
    learner = ProactiveLearner(classes=[0, 1, 2]).fit(X)
    learner.label(np.arange(n_labels), y[:n_labels])
    results = learner.results()
    assert results["review"].sum() == len(X) - n_labels
    assert "expects" not in results.attrs["summary"]
    assert learner.suggestions([100]).columns.empty


def test_no_accuracy_is_expected_while_a_class_has_no_row():
    X, y = load_wine(return_X_y=True)
    first, second, third = (np.flatnonzero(y == label)[:5] for label in range(3))
    learner = ProactiveLearner(classes=[0, 1, 2]).fit(X)
    learner.label(first, y[first]).label(second, y[second])
    summary = learner.results().attrs["summary"]
    assert "No row has the class 2 yet" in summary and "expects" not in summary
    assert "expects" in learner.label(third, y[third]).results().attrs["summary"]
