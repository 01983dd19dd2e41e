"""What the three transformers promise of any input, and of saved models."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, KernelAlignmentSelector, RBMFeatureAugmenter, StackedRBM

QUICK = {"hidden_layer_sizes": 8, "max_iter": 2, "random_state": 0}
RBM, SELECTOR = StackedRBM(**QUICK), KernelAlignmentSelector()
AUGMENTER = RBMFeatureAugmenter(**QUICK)


def each(*transformers):
    ids = [type(transformer).__name__ for transformer in transformers]
    return pytest.mark.parametrize("transformer", transformers, ids=ids)


def output(transformer, X, y, **parameters):
    result = clone(transformer).set_params(**parameters).fit_transform(X, y)
    return result.toarray() if sparse.issparse(result) else np.asarray(result, float)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def redundant_entries(X):
    """Each value, zeros included, stored as two halves, in reverse order."""
    n_samples, width = X.shape
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    columns = np.tile(np.arange(width)[::-1], 2 * n_samples)
    return sparse.csr_array((halves, columns, 2 * width * np.arange(n_samples + 1)))


@each(RBM, SELECTOR, AUGMENTER)
def test_every_kind_of_rows_gives_the_same_result(transformer, topics, tmp_path):
    X, y = topics.X[:40], topics.y[:40]
    np.save(tmp_path / "X.npy", X)
    formats = ("csr", "csc", "coo", "lil", "dok", "bsr")
    expected = output(transformer, X, y)
    for rows in [
        *(X.astype(dtype) for dtype in (np.float32, np.uint8, int, object)),
        *(sparse.csr_matrix(X).asformat(name) for name in formats),
        X.tolist(),
        np.asfortranarray(X),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        wide_indices(X),
        redundant_entries(X),
        pd.DataFrame(X),
        pl.DataFrame(X),
    ]:
        assert_allclose(output(transformer, rows, y), expected, atol=1e-4)


@each(SELECTOR, AUGMENTER)
def test_every_kind_of_labels_gives_the_same_result(transformer, topics):
    X, y = topics.X[:40], [*topics.y[:30].tolist(), *[None] * 10]
    names = [{0: "été", 1: "冬"}.get(label) for label in y]
    expected = output(transformer, X, y)
    for labels in [
        names,
        np.array([name or "" for name in names]),
        pd.Series(names, dtype="string"),
        pd.Series(names, dtype="category"),
        pd.Series(y, dtype="Int64"),
        pd.Series(y, dtype="boolean"),
        pd.DataFrame({"label": names}),
        pl.Series(names),
    ]:
        assert_array_equal(output(transformer, X, labels), expected)
    floats = np.array(y, dtype=float)
    assert_array_equal(output(transformer, X, floats, missing_label=np.nan), expected)


@each(RBM, SELECTOR, AUGMENTER)
@pytest.mark.filterwarnings("ignore:.*saturated or dead")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    X=arrays(
        float,
        st.tuples(st.integers(2, 12), st.integers(1, 15)),
        elements=st.sampled_from([0, 0, 0, 1, 1, 3, 0.25, -2]),
    )
)
def test_sparse_equals_dense_and_inputs_are_not_modified(transformer, X):
    y, matrix = np.arange(len(X)) % 2, redundant_entries(X)
    inputs = [X, y, matrix.data, matrix.indices]
    before = copy.deepcopy(inputs)
    extra = {"auxiliary": Domain(matrix)} if transformer is AUGMENTER else {}
    expected = output(transformer, X, y)
    assert np.isfinite(expected).all()
    assert_allclose(output(transformer, matrix, y, **extra), expected, atol=1e-6)
    for now, then in zip(inputs, before, strict=True):
        assert_array_equal(now, then)


@each(RBM, SELECTOR, AUGMENTER)
def test_one_row_transforms_as_it_does_among_others(transformer, topics):
    X = np.vstack([np.zeros(300), topics.X[:39]])
    fitted = clone(transformer).fit(X, topics.y[:40])
    alone = np.vstack([fitted.transform(X[[row]]) for row in (0, 1)])
    assert_allclose(alone, fitted.transform(X)[:2], atol=1e-9)


INVALID = {
    "hidden_layer_sizes": [(), (8, 0), 2.5, "big", None, (10**12,), (10**7, 10**7)],
    "visible": ["binary", None],
    "max_features": [0, 0.5],
    "cd_steps": [0, True],
    "learning_rate": [0, np.nan, "fast"],
    "alpha": [-1, np.inf],
    "batch_size": [0, None],
    "max_iter": [0, "many", None],
    "early_stopping": ["yes"],
    "validation_fraction": [0, 1],
    "n_iter_no_change": [0],
    "tol": [-1],
    "verbose": [-1, "yes"],
    "random_state": ["seed", -1],
    "k": [0, -1, 1.5, np.nan, True, "half", None],
    "centered": ["yes", None],
    "method": ["best"],
    "missing_label": [[0]],
    "weight": [-1, np.nan, "high", None, True, [1]],
    "auxiliary": [np.ones((2, 2)), (np.ones((2, 2)), [0, 1])],
    "vectorizer": ["tfidf", TfidfVectorizer],
    "memory": [3],
}


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(StackedRBM, "_fit_layers", lambda *_: pytest.fail("It trained"))


@each(RBM, SELECTOR, AUGMENTER)
@pytest.mark.usefixtures("no_training")
def test_every_invalid_parameter_is_refused_by_name(transformer, topics):
    for name in transformer.get_params():
        for value in INVALID[name]:
            with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
                clone(transformer).set_params(**{name: value}).fit(topics.X, topics.y)


@each(RBM, AUGMENTER)
@pytest.mark.usefixtures("no_training")
def test_layers_too_large_for_the_columns_are_refused(transformer):
    X = sparse.eye(2, 10**6)
    with pytest.raises(ValueError, match="GB of memory"):
        output(transformer, X, [0, 1], hidden_layer_sizes=10**7, max_features=None)


@each(RBM, SELECTOR)
@pytest.mark.parametrize(
    ("X", "message"), [([[np.nan], [1]], "NaN"), (["a", "b"], "texts.*vectorizer")]
)
def test_only_the_augmenter_takes_texts_and_gaps(transformer, X, message):
    with pytest.raises(ValueError, match=message):
        clone(transformer).fit(X, [0, 1])


@each(RBM, SELECTOR, AUGMENTER)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.csr_array([[np.nan], [1]]), "NaN"),
        ([[np.inf], [1]], "infinity"),
        (["a text", 3], "mixes texts with other values"),
        ("a text", "one string"),
    ],
)
def test_bad_rows_are_refused_and_the_fit_is_kept(transformer, topics, X, message):
    fitted = clone(transformer).fit(topics.X[:20], topics.y[:20])
    expected = fitted.transform(topics.X)
    with pytest.raises(ValueError, match=message):
        fitted.fit(X, [0, 1])
    assert_array_equal(fitted.transform(topics.X), expected)


@each(SELECTOR, AUGMENTER)
@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        (["a", "a", None], "only one class"),
        ([None] * 3, "no labelled row"),
        ([0, 1], "3 rows and y has 2"),
        (np.eye(3), "Multilabel"),
        ([0.1, 0.2, 0.3], "continuous"),
    ],
)
def test_bad_labels_are_refused(transformer, y, message):
    fresh = clone(transformer)
    with pytest.raises(ValueError, match=message):
        fresh.fit(np.eye(3), y)
    assert not hasattr(fresh, "n_features_in_")


@each(RBM, SELECTOR, AUGMENTER)
def test_saved_models_give_identical_output(transformer, topics, tmp_path):
    X, fitted = topics.X[:20], clone(transformer)
    if transformer is AUGMENTER:
        X = topics.texts[:20]
        fitted.set_params(auxiliary=Domain(topics.texts), vectorizer=TfidfVectorizer())
    expected = sparse.csr_array(fitted.fit_transform(X, topics.y[:20]))
    joblib.dump(fitted, tmp_path / "model")
    saved = skops.io.dumps(fitted)
    for loaded in [
        pickle.loads(pickle.dumps(fitted)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)),
    ]:
        assert (sparse.csr_array(loaded.transform(X)) != expected).nnz == 0
