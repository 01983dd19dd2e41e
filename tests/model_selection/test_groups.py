"""No row of a tested group trains, whichever way the groups arrive."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import LabeledKFold, labeled_cross_val_predict

ROWS = np.arange(90)
GROUPS = np.array([f"author {row // 6}" for row in ROWS])
NAMES = np.array(["a", "b", "c"], dtype=object)
# The last three authors have no label, and the others two rows without one.
IS_LABELLED = (ROWS % 6 < 4) & (ROWS < 72)
MIXED = np.where(IS_LABELLED, NAMES[ROWS % 3], None)
PURE = np.where(IS_LABELLED, NAMES[ROWS // 6 % 3], None)
TAGS = [[*NAMES[: row % 3]] if IS_LABELLED[row] else None for row in ROWS]
MATRIX = np.where(IS_LABELLED[:, None], ROWS[:, None] % 3 > [0, 1], -1)
X = np.column_stack([np.eye(3)[ROWS % 3], ROWS])


def assert_apart(train, test):
    assert IS_LABELLED[test].all()
    assert_array_equal(train, np.flatnonzero(~np.isin(GROUPS, GROUPS[test])))


@pytest.mark.parametrize("y", [MIXED, PURE, TAGS, MATRIX])
@pytest.mark.parametrize("n_splits", [2, 4, 12])
def test_each_labelled_row_is_tested_once_without_its_group(y, n_splits):
    folds = list(LabeledKFold(n_splits, random_state=0).split(X, y, GROUPS))
    for train, test in folds:
        assert_apart(train, test)
        assert len(test) == 48 / n_splits
    tested = np.concatenate([test for _, test in folds])
    assert sorted(tested) == ROWS[IS_LABELLED].tolist()


def test_classes_are_spread_and_repeats_differ():
    cv = LabeledKFold(4, n_repeats=3, random_state=0)
    tests = [tuple(test) for _, test in cv.split(X, PURE, GROUPS)]
    assert all(set(PURE[list(test)]) == set(NAMES) for test in tests)
    assert len(set(tests)) > 4
    assert tests == [tuple(test) for _, test in cv.split(X, PURE, list(GROUPS))]


def test_a_group_trains_if_no_other_has_its_classes():
    y = np.where(IS_LABELLED & (ROWS < 6), "lone", MIXED)
    y[6] = "rare"
    tests = [test for _, test in LabeledKFold(3).split(X, y, GROUPS)]
    assert sorted(np.concatenate(tests)) == ROWS[IS_LABELLED][4:].tolist()


def test_errors():
    with pytest.raises(ValueError, match=r"13 folds from the 12 group.*fewer folds"):
        next(LabeledKFold(13).split(X, MIXED, GROUPS))
    with pytest.raises(ValueError, match="gap in row 1"):
        next(LabeledKFold().split(X, MIXED, ["a", np.nan, *GROUPS[2:]]))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        next(LabeledKFold().split(X, MIXED, GROUPS[1:]))
    with pytest.raises(ValueError, match="index of groups"):
        next(LabeledKFold().split(pd.DataFrame(X), MIXED, pd.Series(GROUPS)[::-1]))


def search(model, y, cv, is_routed):
    grid = {"heteroembeddingclassifier__margin": [0.1]}
    GridSearchCV(model, grid, cv=cv, refit=False).fit(X, y, groups=GROUPS)


def validate(model, y, cv, is_routed):
    groups = {"groups": GROUPS}
    cross_validate(model, X, y, cv=cv, **({"params": groups} if is_routed else groups))


def predict(model, y, cv, is_routed):
    labeled_cross_val_predict(model, X, y, cv=cv, groups=GROUPS)


def predict_by_number(model, y, cv, is_routed):
    labeled_cross_val_predict(model, X, y, cv=cv.n_splits, groups=GROUPS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [MIXED, MATRIX], ids=["classes", "tags"])
@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("run", [search, validate, predict, predict_by_number])
def test_tools_pass_the_groups_on(run, is_routed, y):
    seen = []

    def note_rows(X):
        seen.append(X[:, -1].astype(int))
        return X[:, :-1]

    classifier = HeteroEmbeddingClassifier(evidence=None, tol=0.3, random_state=0)
    model = make_pipeline(FunctionTransformer(note_rows), classifier)
    with config_context(enable_metadata_routing=True) if is_routed else nullcontext():
        run(model, y, LabeledKFold(2, random_state=0), is_routed)
    assert len(seen) == 4
    assert_apart(*seen[:2])
    assert_apart(*seen[2:])
