import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from modAL import disagreement, multilabel, uncertainty
from modAL.batch import uncertainty_batch_sampling
from modAL.models import Committee
from modAL.utils.combination import make_query_strategy
from modAL.utils.selection import multi_argmax
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from skhet import ProactiveLearner


def test_only_the_learner_imports_modal_and_so_torch():
    code = (
        "import sys, skhet.active, skhet.inspection, skhet.model_selection\n"
        "import skhet.plotting\n"
        "assert not {'modAL', 'skorch', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_new_learner_is_taught_one_row_and_its_bare_label(blobs):
    X, y = blobs
    learner = ProactiveLearner(LogisticRegression()).teach(X[:1], y[0])
    assert learner.teach(X[-1:], y[-1]).y_training.tolist() == ["art", "sport"]


@pytest.mark.parametrize(
    "strategy",
    [
        uncertainty.uncertainty_sampling,
        uncertainty.margin_sampling,
        uncertainty.entropy_sampling,
        uncertainty_batch_sampling,
    ],
)
def test_modals_strategies_take_gaps_that_the_estimator_takes(strategy, blobs, few):
    X = np.where(np.eye(90, 5), np.nan, blobs[0])
    learner = ProactiveLearner(HistGradientBoostingClassifier(max_iter=2), strategy)
    assert len(set(learner.fit(X, few).query(n_instances=5)[0])) == 5
    assert len(set(learner.query(X[1:15], n_instances=5)[0])) == 5


@pytest.mark.parametrize(
    "name",
    [
        "max_loss",
        "mean_max_loss",
        "min_confidence",
        "avg_confidence",
        "max_score",
        "avg_score",
    ],
)
def test_modals_strategies_for_tags(name, blobs):
    X, strategy = blobs[0], getattr(multilabel, name)
    y = np.where(np.arange(90)[:, None] % 4, -1, X[:, :3] > np.median(X[:, :3], 0))
    learner = ProactiveLearner(OneVsRestClassifier(LogisticRegression()), strategy)
    indices, pool = learner.fit(X, y).query(n_instances=5)[0], learner.pool_indices_
    assert set(indices) == set(pool[strategy(learner.estimator_, X[pool], 5)[0]])


def test_ties_are_broken_by_random_state_alone(blobs, few):
    strategy = partial(uncertainty.margin_sampling, random_tie_break=True)
    picks = []
    for seed, global_seed in [(0, 1), (0, 2), (1, 1)]:
        np.random.seed(global_seed)
        learner = ProactiveLearner(DummyClassifier(), strategy, random_state=seed)
        picks.append(learner.fit(blobs[0], few).query()[0].tolist())
        assert np.random.rand() == np.random.RandomState(global_seed).rand()
    assert picks[0] == picks[1] != picks[2]


def test_a_made_strategy_gives_as_many_rows_as_asked(blobs, few):
    made = make_query_strategy(uncertainty.classifier_entropy, multi_argmax)
    learner = ProactiveLearner(LogisticRegression(), made).fit(blobs[0], few)
    indices = learner.query(n_instances=5)[0]
    expected = learner.set_params(query_strategy="entropy").query(n_instances=5)[0]
    assert_array_equal(indices, expected)


@pytest.mark.parametrize(
    ("strategy", "alternative"),
    [
        (disagreement.vote_entropy_sampling, "BaggingClassifier"),
        (multilabel.SVM_binary_minimum, "margin"),
    ],
)
def test_other_strategies_name_an_alternative(strategy, alternative, blobs):
    with pytest.raises(ValueError, match=alternative):
        ProactiveLearner(None, strategy).fit(blobs[0])


def test_bootstrap_and_committees_name_an_alternative(blobs):
    learner = ProactiveLearner(LogisticRegression()).fit(*blobs, bootstrap=False)
    for refused in (
        partial(learner.teach, bootstrap=True),
        partial(learner.fit, bootstrap=True),
        lambda X, y: Committee([learner]).teach(X, y),
    ):
        with pytest.raises(TypeError, match="BaggingClassifier"):
            refused(*blobs)
