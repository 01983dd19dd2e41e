import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, mask_labels

Y = np.array([*"aabbccddddd", "only", None, None, None], dtype=object)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_splits", [2, 3, 11])
def test_folds(n_splits, seed):
    folds = list(LabeledKFold(n_splits, random_state=seed).split(Y, Y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(11))
    sizes = [len(test) for _, test in folds]
    assert max(sizes) - min(sizes) <= 1 <= min(sizes)
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(len(Y)))
        assert set(Y[train]) == set(Y)


def test_repeats_differ_and_a_seed_fixes_them():
    cv = LabeledKFold(2, n_repeats=4, random_state=0)
    tests = [tuple(test) for _, test in cv.split(Y, Y)]
    assert len(tests) == cv.get_n_splits() == 8
    assert len(set(tests)) > 2
    assert tests == [tuple(test) for _, test in cv.split(Y, Y)]


def test_errors():
    with pytest.raises(ValueError, match="n_splits=12 folds from 11 labelled"):
        next(LabeledKFold(12).split(Y, Y))
    with pytest.raises(ValueError, match="needs y"):
        next(LabeledKFold().split(Y))
    with pytest.raises(ValueError, match="n_splits"):
        LabeledKFold(1)


@pytest.mark.parametrize(
    ("missing_label", "scoring"), [(None, None), (-1, "f1_macro"), (np.nan, "accuracy")]
)
def test_search_on_numeric_labels(blobs, missing_label, scoring):
    y = mask_labels(blobs.codes, 2, missing_label=missing_label, random_state=0)
    search = GridSearchCV(
        HeteroEmbeddingClassifier(missing_label=missing_label, random_state=0),
        {"margin": [0.1, 0.5]},
        cv=LabeledKFold(3, missing_label=missing_label, random_state=0),
        scoring=scoring,
        error_score="raise",
    )
    assert search.fit(blobs.X, y).best_score_ > 0.8


def test_mask_labels():
    y = pd.Series(Y)
    masked = mask_labels(y, 2, random_state=0)
    kept = np.not_equal(masked, None)
    assert sorted(masked[kept]) == [*"aabbccdd", "only"]
    assert_array_equal(masked[kept], Y[kept])
    assert y.notna().sum() == 12
    assert len({tuple(mask_labels(y, 2, random_state=seed)) for seed in range(5)}) > 1
    assert mask_labels(y, 0).tolist() == [None] * len(Y)


def test_mask_labels_widens_unsigned_integers():
    y = np.array([1, 1, 2], dtype=np.uint8)
    assert sorted(mask_labels(y, 1, missing_label=-1)) == [-1, 1, 2]
