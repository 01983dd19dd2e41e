"""No block drowns another, whatever form the table comes in."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.inputs import (
    CASES,
    load_table,
    mean_accuracy,
    noise,
    useless_columns,
)
from benchmarks.common.datasets import split


@pytest.mark.parametrize("case", CASES, ids=str)
def test_useless_columns_cost_under_two_points(case, request):
    if case[0] == "masakhanews-fra" or case[2] == "text":
        request.getfixturevalue("real_data")
    if case == ("Wine", 2, "text", 1):
        reason = "In one draw of five, six labels do not show that the text is noise"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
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
