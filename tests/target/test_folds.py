import numpy as np
import pytest

from skhet.target._folds import deal_folds


@pytest.mark.parametrize(
    ("restart", "expected"), [(False, [2, 0, 0, 1, -1]), (True, [0, 0, 1, 1, -1])]
)
def test_classes_are_dealt_in_turn_and_an_only_row_trains(restart, expected):
    folds = deal_folds(np.array([1, 0, 1, 0, 2]), 3, restart=restart)
    assert folds.tolist() == expected
