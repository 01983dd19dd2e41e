import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing

from skhet import HeteroEmbeddingClassifier, ProactiveLearner

NAMES = list("abcde")
# The evidence sees prepared rows only, so no container reaches it.
QUICK = HeteroEmbeddingClassifier(tol=0.3, evidence=None)


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


TABLES = {
    "list": np.ndarray.tolist,
    "integers": lambda X: X.astype(int),
    "float32": lambda X: X.astype(np.float32),
    "read-only": read_only,
    "coo": sparse.coo_matrix,
    "csc": sparse.csc_array,
    "int64 indices": wide_indices,
    "integer columns": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
    "pandas": lambda X: pd.DataFrame(X, index=["same"] * len(X), columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
}
TEXTS = {
    "tuple": tuple,
    "array": np.array,
    "pandas": lambda texts: pd.Series(texts, index=np.arange(len(texts)) + 7),
    "polars": pl.Series,
}


def dense(rows):
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def session(estimator, first, later, X, y, few):
    """Use every method that takes rows; return what came back."""
    learner = ProactiveLearner(estimator, random_state=0).fit(first(X[:60]), few[:60])
    indices, rows = learner.add_pool(later(X[60:80])).query(n_instances=3)
    learner.label(indices, y[indices])
    picks, picked = learner.query(later(X[80:]), 2)
    learner.teach(picked, y[80:][picks])
    assert learner.skip(learner.pool_indices_).query()[0].size == 0
    rows = np.concatenate([dense(rows), dense(picked), dense(learner.X_training)])
    return [*indices, *picks], rows.tolist(), learner.predict_proba(first(X))


@pytest.fixture(scope="module")
def expected():
    """The sessions on plain arrays and lists, each of which is run once."""
    return {}


def assert_same_session(ours, expected):
    assert ours[:2] == expected[:2]
    assert_allclose(ours[2], expected[2], atol=1e-3)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        *((kind, kind) for kind in TABLES),
        *[("pandas", "list"), ("polars", "pandas"), ("pandas", "polars")],
        *[("coo", "list"), ("list", "csc")],
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_tables_of_any_kind(first, later, blobs, few, expected):
    data = (100 * blobs[0]).round(), blobs[1], few
    if "tables" not in expected:
        expected["tables"] = session(QUICK, np.array, np.array, *data)
    found = session(QUICK, TABLES[first], TABLES[later], *data)
    assert_same_session(found, expected["tables"])


@pytest.mark.parametrize("kind", TEXTS)
def test_texts_of_any_kind(kind, texts, blobs, few, text_classifier, expected):
    data = texts, blobs[1], few
    if "texts" not in expected:
        expected["texts"] = session(text_classifier, list, list, *data)
    for later in (TEXTS[kind], list):
        found = session(text_classifier, TEXTS[kind], later, *data)
        assert_same_session(found, expected["texts"])


def test_rows_come_back_as_they_were_given(texts, blobs, text_classifier):
    indices, rows = ProactiveLearner(text_classifier).fit(texts).query()
    assert rows == [texts[index] for index in indices]
    series = TEXTS["pandas"](texts)
    indices, rows = ProactiveLearner(text_classifier).fit(series).query()
    pd.testing.assert_series_equal(rows, series.iloc[indices])
    frame = TABLES["integer columns"](blobs[0])
    indices, rows = ProactiveLearner().query(frame, 3)
    pd.testing.assert_frame_equal(rows, frame.iloc[indices])


@pytest.mark.parametrize(
    "kind",
    [
        list,
        pd.Series,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, dtype="string"),
        lambda y: pd.DataFrame({"topic": y}),
        lambda y: pl.Series(list(y)),
    ],
)
def test_labels_of_any_kind(kind, blobs, few):
    learner = ProactiveLearner(LogisticRegression()).fit(blobs[0], kind(few))
    learner.label(pd.Series([1, 2]), kind(np.array([None, "économie"])))
    few[2] = "économie"
    assert_array_equal(learner.labels_, few)


@pytest.mark.parametrize(
    ("y", "missing_label", "answers", "kind"),
    [
        ([0, 1, np.nan, np.nan], np.nan, [1.0, np.nan], "i"),
        ([0, 1, -1, -1], -1, [1, None], "i"),
        (pd.Series([0, 1, None, None], dtype="Int64"), None, [1, np.nan], "i"),
        ([False, True, None, None], None, [True, None], "b"),
        ([False, True, None, None], None, [1, ""], "b"),
    ],
)
def test_labels_keep_their_type(y, missing_label, answers, kind):
    X = [[0], [9], [8], [1]]
    learner = ProactiveLearner(missing_label=missing_label).fit(X, y)
    predicted = learner.label([2, 3], answers).predict(X)
    assert predicted.dtype.kind == kind and predicted.tolist() == [0, 1, 1, 0]
    assert learner.pool_indices_.tolist() == [3]


@pytest.mark.parametrize("kind", ["list", "coo", "pandas", "polars", "texts"])
def test_a_row_taught_from_the_pool_leaves_it(kind, blobs, few, texts, text_classifier):
    estimator = text_classifier if kind == "texts" else QUICK
    X = texts if kind == "texts" else TABLES[kind](blobs[0])
    learner = ProactiveLearner(estimator).fit(X, few)
    indices, rows = learner.query(n_instances=3)
    learner.teach(rows, [*blobs[1][indices[:2]], None])
    assert learner.skipped_indices_.tolist() == sorted(indices[:2])
    assert learner.queried_indices_.tolist() == [90, 91]


def test_modals_loop_from_nothing(texts, blobs, text_classifier):
    learner, left = ProactiveLearner(text_classifier, random_state=0), list(range(90))
    for _ in range(5):
        (index,), rows = learner.query(_safe_indexing(texts, left))
        learner.teach(rows, [blobs[1][left.pop(index)]])
    assert len(learner.X_training) == 5
    assert learner.score(texts, blobs[1]) > 0.9


def test_inputs_are_not_modified(blobs, few):
    X, labels, indices = read_only(blobs[0]), read_only(few), np.array([1, 2])
    learner = ProactiveLearner(QUICK).fit(X, labels).label(indices, ["art", "art"])
    indices[:] = 5
    learner.labels_[:] = learner.y_training[:] = "x"
    assert learner.queried_indices_.tolist() == [1, 2]
    assert learner.labels_[:4].tolist() == ["art", "art", "art", None]
