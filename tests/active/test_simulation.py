import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner, active
from skhet.model_selection import query_curve

pytestmark = pytest.mark.filterwarnings("ignore:The target has no named column")


@pytest.fixture
def learner():
    quick = HeteroEmbeddingClassifier(tol=0.3)
    return ProactiveLearner(
        quick, budget=8, batch_size=4, simulate=True, random_state=0
    )


@pytest.mark.parametrize("strategy", [*active.__all__[1:], "entropy", "margin"])
def test_hidden_labels_do_not_leak(strategy, learner, blobs, transfer_classifier):
    X, y = blobs
    learner.set_params(estimator=transfer_classifier, query_strategy=strategy).fit(X, y)
    hidden, permuted = learner.pool_indices_, y.copy()
    permuted[hidden] = np.random.RandomState(0).permutation(y[hidden])
    other = clone(learner).fit(X, permuted)
    assert len(hidden) == 82
    assert_array_equal(other.queried_indices_, learner.queried_indices_)
    assert_array_equal(other.predict_proba(X), learner.predict_proba(X))


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_classes_come_from_all_of_y(estimator, learner, blobs):
    learner.set_params(estimator=estimator, budget=2).fit(*blobs)
    assert learner.classes_.tolist() == ["art", "finance", "sport"]
    assert_allclose(learner.predict_proba(blobs[0]) @ np.ones(3), 1)


def test_only_rows_with_a_label_are_revealed(learner, blobs, few, capsys):
    learner.fit(blobs[0], few)
    assert sorted(learner.queried_indices_) == [0, 15, 30, 45, 60, 75]
    assert capsys.readouterr().err == ""


def test_a_simulation_needs_labels_and_a_budget(learner, blobs):
    with pytest.raises(ValueError, match="labels to reveal, or set simulate=False"):
        learner.fit(blobs[0])
    with pytest.raises(ValueError, match="needs a budget"):
        learner.set_params(budget=None).fit(*blobs)


def test_a_search_compares_strategies_and_margins(learner, blobs):
    grid = {"query_strategy": ["coverage", "random"], "estimator__margin": [0.1, 0.5]}
    search = GridSearchCV(learner, grid, cv=2, error_score="raise").fit(*blobs)
    alone = cross_val_score(learner.set_params(**search.best_params_), *blobs, cv=2)
    assert search.best_score_ == alone.mean()
    assert len(set(search.cv_results_["mean_test_score"])) > 1
    assert len(search.best_estimator_.queried_indices_) == 8


def test_recoded_labels_are_named_by_classes(learner, blobs, transfer_classifier):
    X, y = blobs
    classes = np.unique(y)
    learner.set_params(estimator=transfer_classifier, classes=classes)
    scores = cross_val_predict(learner, X, y, cv=2, method="predict_proba")
    for train, test in StratifiedKFold(2).split(X, y):
        expected = learner.fit(X[train], y[train]).predict_proba(X[test])
        assert_allclose(scores[test], expected)


def test_query_curve_equals_separate_simulations(learner, blobs):
    X, y = blobs
    cv = StratifiedKFold(2)
    curve = query_curve(
        learner, X, y, strategies=["coverage", active.random], cv=cv, scoring="f1_macro"
    )
    assert curve["strategy"].tolist() == ["coverage", "coverage", "random", "random"]
    assert curve["n_labels"].tolist() == [4, 8, 4, 8]
    assert not hasattr(learner, "classes_")
    scores = np.empty((2, 4))
    for fold, (train, test) in enumerate(cv.split(X, y)):
        for point in range(4):
            learner.set_params(
                query_strategy=curve["strategy"][point], budget=curve["n_labels"][point]
            )
            predicted = learner.fit(X[train], y[train]).predict(X[test])
            scores[fold, point] = f1_score(y[test], predicted, average="macro")
        assert_allclose(curve[f"split{fold}_test_score"], scores[fold])
    assert_allclose(curve["mean_test_score"], scores.mean(axis=0))
    assert_allclose(curve["std_test_score"], scores.std(axis=0))


def test_query_curve_starts_at_zero_with_a_source(
    learner, texts, blobs, text_classifier
):
    y = np.where(np.arange(90) % 3, blobs[1], None)
    text_classifier.set_params(source=Domain(texts[::3], blobs[1][::3]))
    learner.set_params(estimator=text_classifier, budget=4)
    curve = query_curve(learner, texts, y, strategies={"MD": "density_overlap"}, cv=2)
    assert curve["strategy"].tolist() == ["MD", "MD"]
    assert curve["n_labels"].tolist() == [0, 4]
    assert curve["mean_test_score"][0] > 0.8


def test_query_curve_keeps_the_counts_that_all_folds_reach(learner, blobs):
    X, y = blobs[0][::8], blobs[1][::8]
    groups = np.arange(12) < 5
    curve = query_curve(learner, X, y, groups=groups, cv=GroupKFold(2))
    assert curve["n_labels"].tolist() == [4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": LogisticRegression()}, "must be a ProactiveLearner"),
        ({"learner": ProactiveLearner()}, "with a budget"),
        ({"strategies": []}, "at least one"),
        ({"strategies": ["random", active.random]}, "name of its own"),
        ({"strategies": ["random", "best"]}, "query_strategy must be"),
        ({"strategies": "density_overlap"}, "needs a source"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"y": ["art"]}, "inconsistent numbers"),
        ({"cv": []}, "no split"),
    ],
)
def test_query_curve_names_a_mistake(change, message, learner, blobs):
    arguments = {"learner": learner, "X": blobs[0], "y": blobs[1]} | change
    with pytest.raises((TypeError, ValueError), match=message):
        query_curve(**arguments)
