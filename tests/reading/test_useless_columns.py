"""No block drowns another, whatever form the table comes in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from benchmarks.accuracy.inputs import (
    load_table,
    mean_accuracy,
    noise,
    useless_columns,
)
from benchmarks.common.datasets import split
from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


# The benchmark accuracy.inputs has more cases and draws.
@pytest.mark.parametrize(
    "case", [("Breast cancer", 5, "category", 430), ("Wine", 5, "zero", 250)], ids=str
)
def test_useless_columns_cost_under_two_points(case):
    for without, with_them in useless_columns(case, draws=range(2), quick=True):
        assert with_them > without - 2


@pytest.mark.parametrize("dtype", [bool, int])
def test_dummies_beside_a_gap(dtype):
    frame, y, is_test = load_table("Wine", quick=False)
    frame.iloc[::7, 3] = np.nan
    dummies = pd.get_dummies(frame.join(noise("category", 30, len(y))), dtype=dtype)
    without, with_them = (
        mean_accuracy(split(X, y, is_test), 5, range(3)) for X in (frame, dummies)
    )
    assert with_them > without - 2


@pytest.mark.parametrize(("n_columns", "value"), [(1, 0), (6, 7), (50, 0)])
def test_constant_columns_change_nothing(n_columns, value):
    X, y = load_iris(return_X_y=True)
    padded = np.hstack([X, np.full((len(X), n_columns), value)])
    few = mask_labels(y, 2, random_state=2)
    without, with_them = (
        HeteroEmbeddingClassifier(random_state=0).fit(rows, few).predict_proba(rows)
        for rows in (X, padded)
    )
    assert_allclose(with_them, without, atol=0.01)
