import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, binomtest, hypergeom
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score
from sklearn.neighbors import KNeighborsClassifier

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.active._mathematics import movement, proportion_interval, recall_p_value


def test_the_interval_always_covers_and_is_clopper_pearsons():
    n, counts = 20, np.arange(21)
    low, high = np.transpose([proportion_interval(k / n, n, 0.95) for k in counts])
    exact = np.transpose([binomtest(k, n).proportion_ci() for k in counts])
    assert_allclose([low, high], exact, atol=1e-9)
    p = np.linspace(0.001, 0.999, 999)[:, None]
    coverage = (binom.pmf(counts, n, p) * ((low <= p) & (p <= high))).sum(axis=1)
    assert coverage.min() >= 0.95


def test_movement_is_one_minus_kappa_for_a_model_that_is_sure():
    a, b = np.random.RandomState(0).choice(3, (2, 50), p=[0.7, 0.2, 0.1])
    b[:30] = a[:30]
    moved = movement(np.eye(3)[a], np.eye(3)[b], np.eye(3)[b])
    assert movement(np.eye(3)[a], np.eye(3)[b], np.full((50, 3), 1 / 3)) < 1e-9
    assert moved == pytest.approx(1 - cohen_kappa_score(a, b))


def test_the_recall_test_takes_the_least_p_value_of_all_last_runs():
    answers = np.random.RandomState(0).rand(300) < np.linspace(0.6, -0.5, 300)
    n_found, n_unread = answers.sum() + 2, 100
    n_wanted = next(n for n in range(n_found, 999) if n_found / n < 0.95)
    expected = min(
        hypergeom.cdf(hits, n_unread + size, n_wanted - n_found + hits, size)
        for size in range(1, 301)
        for hits in [answers[-size:].sum()]
    )
    assert recall_p_value(answers, 2, n_unread, 0.95) == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_an_audit_tests_the_model_and_its_rows_do_not_train_it(estimator, blobs, few):
    X, y = blobs
    learner = ProactiveLearner(estimator, budget=5, verbose=0).fit(X, few)
    with pytest.raises(ValueError, match=r"learner.audit\(100\)"):
        learner.estimate_accuracy()
    before = learner.predict_proba(X)
    indices, rows = learner.audit(30)
    assert_array_equal(rows, X[indices])
    assert_array_equal(learner.audit(30)[0], indices)
    learner.label(indices, ["unheard of"] * 30).label(0, "art")
    assert_allclose(learner.predict_proba(X), before)
    assert learner.estimate_accuracy().estimate == 0

    learner.label(indices, y[indices]).run(y.__getitem__)
    assert len(set(learner.queried_indices_) - set(indices)) == 5
    estimate, low, high, n = learner.estimate_accuracy()
    kept = learner.audit_indices_
    assert (estimate, n) == (pytest.approx(learner.score(X[kept], y[kept])), len(kept))
    assert not any(learner.labels_[kept]) and all(
        learner.labels_[np.setdiff1d(indices, kept)]
    )
    assert low < learner.estimate_accuracy(0.5).low < estimate <= high
    assert not set(learner.audit(99)[0]) & {*indices, *learner.queried_indices_}


def test_an_audit_does_not_follow_the_random_strategy(blobs):
    learner = ProactiveLearner(LogisticRegression(), "random", random_state=0)
    queried = learner.fit(blobs[0]).query(n_instances=20)[0]
    assert len(set(queried) & set(learner.audit(20)[0])) < 10


def test_an_audit_does_not_stand_for_later_rows(blobs, few):
    X, y = blobs
    learner = ProactiveLearner(LogisticRegression()).fit(X[:60], few[:60])
    indices, _ = learner.audit(5)
    with pytest.warns(UserWarning, match="does not stand for 30 rows"):
        learner.label(indices, y[indices]).add_pool(X[60:]).estimate_accuracy()


@pytest.mark.parametrize(
    ("n_labels", "is_noise", "expected"),
    [(0, False, False), (6, False, False), (80, False, True), (80, True, False)],
)
def test_it_stops_once_predictions_have_settled(n_labels, is_noise, expected):
    X, y = make_blobs(300, centers=3, cluster_std=0.5, random_state=0)
    y = np.random.RandomState(0).permutation(y) if is_noise else y
    learner = ProactiveLearner(KNeighborsClassifier(1), random_state=0).fit(X)
    assert learner.label(range(n_labels), y[:n_labels]).should_stop() is expected
    assert learner.skip(learner.pool_indices_).should_stop() is True


@pytest.mark.parametrize(
    "estimator",
    [HeteroEmbeddingClassifier(tol=0.3), KNeighborsClassifier(3, weights="distance")],
)
def test_suspects_are_the_flipped_labels(estimator):
    X, y = make_blobs(120, 5, centers=3, random_state=0)
    given, flipped = y[60:].copy(), [3, 20, 41]
    given[flipped] = (given[flipped] + 1) % 3
    learner = ProactiveLearner(estimator, random_state=0).fit(X)
    with pytest.raises(ValueError, match="two different labels"):
        learner.suspects(3)
    before = learner.label(range(60, 120), given).predict_proba(X)
    indices, suggested = learner.suspects(3)
    assert sorted(indices - 60) == flipped
    assert_array_equal(suggested, y[indices])
    assert_array_equal(learner.predict_proba(X), before)


def test_an_audit_with_gaps_is_not_passed_off_as_whole(blobs, few):
    X, y = blobs
    learner = ProactiveLearner(LogisticRegression()).fit(X, few)
    indices, _ = learner.audit(10)
    learner.label(indices[:5], y[indices[:5]]).skip(indices[5:7])
    with pytest.warns(UserWarning, match=r"5 of .* 10 rows .*2 skipped, 3 still open"):
        assert learner.estimate_accuracy().n == 5
