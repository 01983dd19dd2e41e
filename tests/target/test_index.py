"""An argument with the index of X in another order is refused, and the cures work."""

import numpy as np
import pandas as pd
import pytest

from skhet import (
    Domain,
    HeteroEmbeddingClassifier,
    KernelAlignmentSelector,
    ProactiveLearner,
    RBMFeatureAugmenter,
)
from skhet.model_selection import (
    LabeledKFold,
    labeled_cross_val_predict,
    query_curve,
    transfer_gain,
)

CODES = np.arange(30) % 3
X = pd.DataFrame(np.eye(3)[CODES], columns=["p", "q", "r"])
Y = pd.Series(np.array(["a", "b", "c"])[CODES])
ORDER = np.random.RandomState(0).permutation(30)
SHUFFLED = X.iloc[ORDER]
IN_ORDER = Y.iloc[ORDER]
INDEXES = [
    pd.Index([f"row {i}" for i in range(30)]),
    pd.date_range("2020-01-01", periods=30),
    pd.MultiIndex.from_product([range(10), list("xyz")]),
    pd.Index([*range(29), "last"]),
]


def classifier():
    return HeteroEmbeddingClassifier(random_state=0)


USES = {
    "fit": lambda X, y: classifier().fit(X, y),
    "tags": lambda X, y: classifier().fit(X, pd.get_dummies(y)),
    "score": lambda X, y: classifier().fit(X, list(y)).score(X, y),
    "learner": lambda X, y: ProactiveLearner().fit(X, y),
    "learner's score": lambda X, y: ProactiveLearner().fit(X, list(y)).score(X, y),
    "source": Domain,
    "rbm": lambda X, y: RBMFeatureAugmenter(hidden_layer_sizes=(2,)).fit(X, y),
    "selector": lambda X, y: KernelAlignmentSelector(k=1).fit(X, y),
    "split": lambda X, y: next(LabeledKFold().split(X, y)),
    "predict": lambda X, y: labeled_cross_val_predict(classifier(), X, y),
    "gain": lambda X, y: transfer_gain(classifier(), X, y),
    "curve": lambda X, y: query_curve(ProactiveLearner(budget=3), X, y),
}


@pytest.mark.parametrize("use", USES)
def test_whatever_takes_labels_checks_their_index(use):
    with pytest.raises(ValueError, match=r"index of y.*y\.loc\[X\.index\]"):
        USES[use](SHUFFLED, Y)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sample_weight", pd.Series(np.ones(30))),
        ("weak_labels", Y),
        ("weak_labels", pd.DataFrame({"rule": Y})),
        ("weak_labels", {"rule": Y}),
    ],
)
def test_weights_and_guesses(name, values):
    with pytest.raises(ValueError, match=f"index of {name}"):
        classifier().fit(SHUFFLED, IN_ORDER, **{name: values})
    with pytest.raises(ValueError, match=f"index of {name}"):
        params = {name: values}
        labeled_cross_val_predict(classifier(), SHUFFLED, IN_ORDER, params=params)


@pytest.mark.parametrize("index", INDEXES)
def test_both_cures_with_any_index(index):
    rows, y = X.set_axis(index).iloc[ORDER], Y.set_axis(index)
    with pytest.raises(
        ValueError, match=r"y\.loc\[X\.index\].*y\.set_axis\(X\.index\)"
    ):
        classifier().fit(rows, y)
    assert classifier().fit(rows, y.loc[rows.index]).score(X, list(Y)) == 1
    by_position = IN_ORDER.set_axis(index)
    assert classifier().fit(rows, by_position.set_axis(rows.index)).score(X, Y) == 1


def test_an_index_with_other_values_says_nothing():
    y = IN_ORDER.set_axis(range(100, 130))
    assert classifier().fit(SHUFFLED, y).score(X, Y) == 1
