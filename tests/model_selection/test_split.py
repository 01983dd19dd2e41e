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


def tag_matrix():
    """Thirty rows with four tags from rare to frequent, and a fifth on row 0 alone."""
    counts = [3, 6, 12, 20]
    random = np.random.RandomState(0)
    columns = [random.permutation(30) < count for count in counts]
    return np.column_stack([*columns, np.arange(30) == 0]).astype(int)


def as_lists(matrix):
    return [np.array([*"abcde"])[row == 1].tolist() for row in matrix]


@pytest.mark.parametrize("seed", range(3))
def test_folds_spread_every_tag(seed):
    matrix = tag_matrix()
    y = np.vstack([matrix, np.full((4, 5), -1)])
    cv = LabeledKFold(3, random_state=seed)
    tests = [test.tolist() for _, test in cv.split(y, y)]
    assert sorted(np.concatenate(tests)) == list(range(1, 30))
    assert np.ptp([matrix[test].sum(axis=0) for test in tests], axis=0).max() <= 1
    lists = as_lists(matrix) + [None] * 4
    assert tests == [test.tolist() for _, test in cv.split(y, lists)]


def test_no_fold_of_tags_is_empty():
    y = [["a"], ["a"], ["b", "c"], ["b", "c"], [], None]
    tests = [test.tolist() for _, test in LabeledKFold(5).split(y, y)]
    assert sorted(tests) == [[0], [1], [2], [3], [4]]


def test_masking_tags_keeps_whole_rows_in_the_form_given():
    matrix = tag_matrix()
    masked = mask_labels(matrix, 2, missing_label=-1, random_state=0)
    kept = masked[:, 0] != -1
    assert_array_equal(masked, np.where(kept[:, None], matrix, -1), strict=True)
    assert (matrix[kept].sum(axis=0) >= [2, 2, 2, 2, 1]).all()
    assert kept.sum() <= 8

    lists = as_lists(matrix)
    expected = [tags if keep else None for tags, keep in zip(lists, kept, strict=True)]
    assert mask_labels(lists, 2, random_state=0).tolist() == expected
    with_nan = np.where(kept[:, None], matrix, np.nan)
    assert_array_equal(mask_labels(matrix.tolist(), 2, random_state=0), with_nan)
    names = {"index": range(30, 60), "columns": [*"edcba"]}
    pd.testing.assert_frame_equal(
        mask_labels(pd.DataFrame(matrix, **names), 2, random_state=0),
        pd.DataFrame(with_nan, **names),
    )
