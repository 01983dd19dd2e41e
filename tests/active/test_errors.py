import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from skhet import HeteroEmbeddingClassifier, ProactiveLearner

INVALID = {
    "estimator": ["svm", LogisticRegression, LinearRegression()],
    "query_strategy": ["best", None, ["coverage"]],
    "budget": [-1, 0.5, True],
    "batch_size": [0, None, "10"],
    "simulate": ["yes", None],
    "classes": ["art", 3, ["art", None]],
    "missing_label": [[-1]],
    "pos_label": [["art"]],
    "journal": [3, "", ":memory:"],
    "id_column": ["ticket"],
    "verbose": [-1, "loud"],
    "random_state": ["seed", -1],
}


def test_every_parameter_has_invalid_values():
    assert set(INVALID) == set(ProactiveLearner().get_params())


@pytest.mark.parametrize(
    ("name", "value"), [(name, v) for name, values in INVALID.items() for v in values]
)
def test_an_invalid_parameter_is_named(name, value, blobs):
    learner = ProactiveLearner(**{name: value})
    with pytest.raises((TypeError, ValueError), match=name):
        learner.fit(blobs[0])
    assert vars(learner).keys() == INVALID.keys()


def test_errors_come_before_anyone_labels(blobs, texts):
    X = blobs[0]
    with pytest.raises(ValueError, match="margin"):
        ProactiveLearner(HeteroEmbeddingClassifier(margin=-1)).fit(X)
    with pytest.raises(ValueError, match="infinity"):
        ProactiveLearner().fit(np.where(X > 9, np.inf, X))
    with pytest.raises(ValueError, match="no vectorizer"):
        ProactiveLearner(LogisticRegression()).fit(texts)
    with pytest.raises(ValueError, match="NaN"):
        ProactiveLearner(LogisticRegression()).fit(np.where(X > 9, np.nan, X))


ROW = np.zeros((1, 5))
MISTAKES = {
    "inconsistent numbers": lambda learner: learner.fit(ROW, ["art", "art"]),
    "no rows": lambda learner: learner.fit([]),
    "one string": lambda learner: learner.fit("text"),
    "Multi-output": lambda learner: learner.fit(np.eye(3), 2 * np.eye(3)),
    "1 labels for 2 rows": lambda learner: learner.label([2, 3], ["art"]),
    "positions from 0 to 89": lambda learner: learner.label([2, 90], ["art", "art"]),
    r"got \[-1\]": lambda learner: learner.skip([2, -1]),
    "flatnonzero": lambda learner: learner.skip(np.ones(90, dtype=bool)),
    "listed twice": lambda learner: learner.label([2, 2], ["art", "sport"]),
    "all strings or all numbers": lambda learner: learner.label([2], [7]),
    "chess": lambda learner: learner.label([2, 3], ["art", "chess"]),
    "golf": lambda learner: learner.teach(ROW, ["golf"]),
    "polo": lambda learner: learner.fit(np.eye(2), ["art", "polo"]),
    "4 features": lambda learner: learner.teach(ROW[:, :4], ["art"]),
    "even for one row": lambda learner: learner.teach(ROW[0], ["art"]),
    "2 labels for 1 rows": lambda learner: learner.teach(ROW, ["art", "art"]),
    "infinity": lambda learner: learner.add_pool(ROW + np.inf),
    "has texts": lambda learner: learner.add_pool(["a text"]),
    "X_pool has 3 features": lambda learner: learner.query(np.eye(3)),
    "n_instances=": lambda learner: learner.query(5),
    "n_instances == 0": lambda learner: learner.query(n_instances=0),
    "oracle must be a function": lambda learner: learner.run(["art"]),
    "returned None": lambda learner: learner.run(lambda indices: None),
    "1 labels for 10 rows": lambda learner: learner.run(lambda indices: ["art"]),
}


@pytest.mark.filterwarnings("ignore:The target has no named column")
def test_a_mistake_is_named_and_changes_nothing(blobs, few, transfer_classifier):
    X, _ = blobs
    learner = ProactiveLearner(transfer_classifier, verbose=0).fit(X, few)
    learner.label(1, "art").skip(4)

    def state():
        positions = learner.queried_indices_, learner.pool_indices_, learner.query()[0]
        return learner.labels_, learner.predict_proba(X), *positions

    before = state()
    for message, mistake in MISTAKES.items():
        with pytest.raises((TypeError, ValueError), match=message):
            mistake(learner)
        for now, then in zip(state(), before, strict=True):
            assert_array_equal(now, then, err_msg=message)


def test_columns_in_another_order_are_refused(blobs):
    frame = pd.DataFrame(blobs[0])
    with pytest.raises(ValueError, match="same columns in the same order"):
        ProactiveLearner().fit(frame).add_pool(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("query", []),
        ("utilities", []),
        ("label", [0, "art"]),
        ("skip", [0]),
        ("add_pool", [ROW]),
        ("run", [list]),
    ],
)
def test_the_pools_methods_need_a_fit(method, arguments):
    with pytest.raises(NotFittedError):
        getattr(ProactiveLearner(), method)(*arguments)
