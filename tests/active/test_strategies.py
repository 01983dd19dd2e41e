import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from modAL.batch import uncertainty_batch_sampling
from modAL.models import ActiveLearner
from modAL.uncertainty import entropy_sampling, margin_sampling, uncertainty_sampling
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import entropy, norm
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from skhet import Domain, ProactiveLearner, active
from skhet.active._mathematics import log_density, log_overlap

pytestmark = pytest.mark.filterwarnings("ignore:The target has no named column")

OURS = [name for name in active.__all__ if name != "ProactiveLearner"]
STRATEGIES = [*OURS, "entropy", "margin", uncertainty_sampling]


@pytest.mark.parametrize("n_seeds", [0, 1, 6])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_contract(strategy, n_seeds, blobs, few, transfer_classifier):
    X, y = blobs
    few[15 * n_seeds :] = None
    learner = ProactiveLearner(transfer_classifier, strategy).fit(X, few).skip([1, 2])
    pool = learner.pool_indices_

    indices, rows, scores = learner.query(n_instances=7, return_metrics=True)
    assert len(set(indices) & set(pool)) == 7
    assert_array_equal(rows, X[indices])
    assert_array_equal(learner.query(n_instances=7)[0], indices)
    assert_array_equal(learner.query(n_instances=2)[0], indices[:2])
    assert sorted(learner.query(n_instances=1000)[0]) == pool.tolist()

    utilities = learner.utilities()
    assert_array_equal(np.flatnonzero(np.isfinite(utilities)), pool)
    assert utilities[indices[0]] == pytest.approx(np.nanmax(utilities))
    if strategy == "margin" and n_seeds > 1:
        scores = -scores
    assert (np.diff(scores) <= 0).all()
    if strategy != "coverage":
        assert_allclose(scores, np.sort(utilities[pool])[::-1][:7])

    outside = X[::-2] + 0.01
    picks, rows = learner.query(outside, 4)
    assert len(set(picks)) == 4
    assert_array_equal(rows, outside[picks])
    assert picks[0] == learner.utilities(outside).argmax()

    learner.label(indices, y[indices])
    assert not set(learner.query(n_instances=1000)[0]) & {1, 2, *indices}
    learner.skip(learner.pool_indices_)
    assert learner.query()[1].shape == (0, 5)
    assert np.isnan(learner.utilities()).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_cold_start_does_not_take_the_first_rows(
    strategy, blobs, transfer_classifier
):
    X, y = blobs
    learner = ProactiveLearner(transfer_classifier, strategy, random_state=0)
    assert len(set(y[learner.query(X, 10)[0]])) == 3
    assert len(set(y[learner.fit(X).query()[0]])) == 3


def project(classifier, X):
    return (X @ classifier.target_weights_) @ classifier.shared_weights_


@pytest.fixture
def published(blobs, few, transfer_classifier):
    source = Domain(blobs[0][:45, ::-1], blobs[1][:45])
    transfer_classifier.set_params(
        source=source, evidence=None, fit_intercept=False, scale=False
    )
    return ProactiveLearner(transfer_classifier, random_state=0).fit(blobs[0], few)


def test_density_overlap_is_equations_4_and_5(published, blobs):
    classifier, h = published.estimator_, 0.02
    target = project(classifier, blobs[0])
    source = classifier.source.X @ classifier.source_weights_[0]
    source = source @ classifier.shared_weights_

    def log_mean_kernel(x, rows):
        log_kernels = norm.logpdf(x - rows, scale=h).sum(axis=1)
        return logsumexp(log_kernels) - np.log(len(rows))

    densities = np.array(
        [[log_mean_kernel(x, target), log_mean_kernel(x, source)] for x in target]
    )
    assert set(densities.argmin(axis=1)) == {0, 1}
    expected, pool = densities.min(axis=1), published.pool_indices_

    published.set_params(query_strategy="density_overlap")
    assert_allclose(published.utilities(bandwidth=h)[pool], expected[pool], atol=1e-4)
    published.set_params(query_strategy=partial(active.density_overlap, bandwidth=h))
    assert published.query()[0][0] == pool[expected[pool].argmax()]


def test_projection_entropy_is_equation_6(published, blobs):
    classifier, pool = published.estimator_, published.pool_indices_
    expected = []
    for x in project(classifier, blobs[0][pool]):
        similarities = np.exp([x @ y_z for y_z in classifier.label_vectors_])
        expected.append(-sum(p * np.log(p) for p in similarities / similarities.sum()))
    published.set_params(query_strategy="projection_entropy")
    assert np.ptp(expected) > 1e-4
    assert_allclose(published.utilities()[pool], expected, atol=1e-8)


def test_feature_entropy_is_a_logistic_posterior(published, blobs):
    model = LogisticRegression().fit(published.X_training, published.y_training)
    pool = published.pool_indices_
    published.set_params(query_strategy="feature_entropy")
    expected = entropy(model.predict_proba(blobs[0][pool]), axis=1)
    assert_allclose(published.utilities()[pool], expected, atol=1e-6)


def test_density_overlap_pools_the_sources(published, blobs):
    whole, h = published.estimator.source, 0.02
    parts = [Domain(whole.X[rows], whole.y[rows]) for rows in (np.s_[::2], np.s_[1::2])]
    published.set_params(query_strategy="density_overlap", estimator__source=parts)
    classifier = published.label(1, "art").estimator_
    target = project(classifier, blobs[0])
    source = np.vstack(
        [
            part.X @ weights @ classifier.shared_weights_
            for part, weights in zip(parts, classifier.source_weights_, strict=True)
        ]
    )
    pool = published.pool_indices_
    expected = log_overlap(target[pool], target, source, h)
    assert (expected < log_density(target[pool], target, h)).any()
    assert_allclose(published.utilities(bandwidth=h)[pool], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "strategy", "message"),
    [
        (None, "density_overlap", "needs a source"),
        (LogisticRegression(), "density_overlap", "needs a projection"),
        (LogisticRegression(), "projection_entropy", "needs a projection"),
    ],
)
def test_a_strategy_says_what_it_lacks(estimator, strategy, message, blobs):
    with pytest.raises(ValueError, match=message):
        ProactiveLearner(estimator, strategy).fit(blobs[0])
    with pytest.raises(ValueError, match=message):
        getattr(active, strategy)(ProactiveLearner(estimator), blobs[0])


@pytest.mark.parametrize("bandwidth", [0, -1.0, np.nan, "scott"])
def test_invalid_bandwidth(bandwidth, published):
    published.set_params(query_strategy="density_overlap")
    with pytest.raises(ValueError, match="bandwidth"):
        published.query(bandwidth=bandwidth)


def test_coverage_goes_to_the_clusters_that_have_no_label():
    X, y = make_blobs([80, 40, 20, 20, 20], 6, cluster_std=0.5, random_state=0)
    seeds = np.unique(y, return_index=True)[1][:2]
    held = ProactiveLearner(random_state=0).fit(X).label(seeds, y[seeds])
    assert sorted(y[held.query(n_instances=3)[0]]) == [2, 3, 4]
    taught = ProactiveLearner(random_state=0).teach(X[seeds], y[seeds])
    assert sorted(y[taught.query(X, 3)[0]]) == [2, 3, 4]


def test_coverage_reaches_rows_outside_the_graph(blobs, few, monkeypatch):
    monkeypatch.setattr("skhet._constants.MAX_SAMPLE_ROWS", 40)
    monkeypatch.setattr("skhet.active._strategies._MAX_CANDIDATES", 40)
    learner = ProactiveLearner(random_state=0).fit(blobs[0], few)
    assert len(set(learner.query(n_instances=70)[0]) & {*learner.pool_indices_}) == 70
    assert np.isfinite(learner.utilities()).sum() == 84


def test_coverage_builds_no_pool_by_pool_matrix(monkeypatch):
    monkeypatch.setattr("skhet.active._strategies._MAX_TARGETS", 200)
    learner = ProactiveLearner().fit(np.random.RandomState(0).randn(4000, 3))
    tracemalloc.start()
    learner.query()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2


@pytest.mark.parametrize(
    "strategy",
    [
        entropy_sampling,
        margin_sampling,
        uncertainty_sampling,
        uncertainty_batch_sampling,
    ],
)
def test_modals_strategies_choose_as_in_modal(strategy, blobs, few):
    X, _ = blobs
    learner = ProactiveLearner(LogisticRegression(), strategy).fit(X, few)
    pool = X[learner.pool_indices_]
    expected = dict(zip(*strategy(learner, pool, n_instances=5), strict=True))
    indices, _, metrics = learner.query(pool, 5, return_metrics=True)
    assert dict(zip(indices, metrics, strict=True)) == expected
    assert_array_equal(learner.query(pd.DataFrame(pool), 5)[0], indices)
    assert_array_equal(learner.query(n_instances=5)[0], learner.pool_indices_[indices])


@pytest.mark.parametrize("seeded", [False, True])
def test_ranked_batch_on_texts_keeps_its_preset_size(
    seeded, texts, few, text_classifier
):
    strategy = partial(uncertainty_batch_sampling, n_instances=3)
    learner = ProactiveLearner(text_classifier, strategy)
    learner.fit(texts, few if seeded else None)
    assert len(set(learner.query(texts[:20])[0])) == 3
    assert len(set(learner.query(n_instances=84)[0])) == 84


@pytest.mark.parametrize("name", OURS)
def test_our_strategies_serve_modals_own_learner(name, published, blobs):
    X, y = published.X_training, published.y_training
    ours = published.set_params(query_strategy=name).fit(X, y)
    theirs = ActiveLearner(ours.estimator_, getattr(active, name))
    theirs.X_training, theirs.y_training = X, y
    indices, _, scores = theirs.query(blobs[0], n_instances=3, return_metrics=True)
    assert len(set(indices)) == len(scores) == 3
    if name != "random":
        assert_array_equal(indices, ours.query(blobs[0], 3)[0])


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (np.array([4, 2]), [4, 2]),
        ([4, 2, 4], [4, 2]),
        (3, [3]),
        (([4, 2], np.zeros((2, 5))), [4, 2]),
    ],
)
def test_a_strategy_without_scores_is_called_once(result, expected, blobs):
    calls = []
    learner = ProactiveLearner(None, lambda learner, X: calls.append(1) or result)
    with pytest.warns(UserWarning, match="no scores"):
        indices, _, metrics = learner.fit(blobs[0]).query(return_metrics=True)
    assert (indices.tolist(), metrics, calls) == (expected, None, [1])
    with pytest.raises(ValueError, match="utilities needs"):
        learner.utilities()


def test_a_users_strategy_gets_the_pool_and_its_keywords(blobs, few):
    def largest(learner, X, n_instances=1, column=0):
        best = np.argsort(-X[:, column])[:n_instances]
        return best, X[best, column]

    learner = ProactiveLearner(None, largest).fit(blobs[0], few)
    expected = np.where(pd.isna(few), blobs[0][:, 3], np.nan)
    assert_array_equal(learner.utilities(column=3), expected)
    assert learner.query(column=3)[0][0] == np.nanargmax(expected)
    with pytest.raises(ValueError, match="strategy's indices"):
        learner.set_params(query_strategy=lambda learner, X: [84]).query()
