"""RBMFeatureAugmenter with no vectorizer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import skhet
from skhet import Domain, KernelAlignmentSelector, RBMFeatureAugmenter

QUICK = {"hidden_layer_sizes": 8, "max_iter": 2, "random_state": 0}


@pytest.fixture
def table(corpus):
    n = len(corpus.X)
    price = np.random.default_rng(0).normal(0, 1000, n)
    price[::7] = np.nan
    city = np.resize(np.array(["Rome", "Paris", None, "Oslo", "Rome"]), n)
    return pd.DataFrame({"body": corpus.X, "price": price, "city": city})


def test_texts(corpus):
    augmenter = RBMFeatureAugmenter(Domain([*corpus.X[40:], None]), **QUICK)
    model = make_pipeline(augmenter, LinearSVC()).fit(corpus.X, corpus.y)
    assert model.score(corpus.X_test, corpus.y_test) > 0.9
    assert augmenter.column_kinds_ == {"text": "text"}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_price_does_not_drown_the_words(corpus, table, container):
    augmenter = RBMFeatureAugmenter(Domain(container(table[40:])), **QUICK)
    model = make_pipeline(augmenter, LinearSVC()).fit(container(table), corpus.y)
    kinds = {"body": "text", "price": "number", "city": "category"}
    assert augmenter.column_kinds_ == kinds
    new = pd.DataFrame({"body": corpus.X_test, "price": -1e9, "city": "Lima"})
    assert model.score(container(new), corpus.y_test) > 0.9
    column = augmenter.get_feature_names_out().tolist().index("price")
    price = table.price.fillna(table.price.mean())
    low, high = price.nsmallest(2).mean(), price.nlargest(2).mean()
    assert_allclose(
        augmenter.transform(container(table))[:, column].toarray().ravel(),
        ((price - low) / (high - low)).clip(0, 1),
    )


@pytest.mark.parametrize("gap_in", ["X", "auxiliary", "neither"])
def test_gaps_in_numbers_wherever_they_first_appear(gap_in):
    X = np.arange(22.0).reshape(11, 2)
    holed = np.where(X == 10, np.nan, X)
    auxiliary = Domain(holed if gap_in == "auxiliary" else X)
    augmenter = RBMFeatureAugmenter(auxiliary, **QUICK)
    augmenter.fit(holed if gap_in == "X" else X, X[:, 0] > 9)
    assert_allclose(augmenter.transform(holed)[:, :2], X)


def test_a_saved_file_names_no_private_class(corpus, table):
    augmenter = RBMFeatureAugmenter(Domain(table), **QUICK).fit(table, corpus.y)
    saved = skops.io.dumps(augmenter)
    types = skops.io.get_untrusted_types(data=saved)
    ours = {name.rpartition(".")[2] for name in types if name.startswith("skhet")}
    assert ours <= set(skhet.__all__)
    loaded = skops.io.loads(saved, trusted=types)
    assert (loaded.transform(table) != augmenter.transform(table)).nnz == 0


def test_an_auxiliary_word_counts_in_each_of_its_columns():
    both = make_column_transformer((CountVectorizer(), "a"), (CountVectorizer(), "b"))
    rows = pd.DataFrame({"a": ["goal"], "b": ["goal late"]})
    X = pd.DataFrame(np.eye(2), columns=["late", "goal"])
    # Gaussian units record the mean of the rows that they were trained on.
    augmenter = RBMFeatureAugmenter(
        Domain(rows, vectorizer=both), visible="gaussian", **QUICK
    )
    with pytest.warns(UserWarning, match="saturated or dead"):
        assert augmenter.fit(X, [0, 1]).rbm_.mean_.tolist() == [1, 2]


def test_rows_that_are_auxiliary_too_are_not_saved(corpus):
    table = pd.DataFrame(
        {
            "body": [f"{text} card{i:04}" for i, text in enumerate(corpus.X)],
            "city": ["Timbuktu", *["Oslo", "Rome"] * 74, "Oslo"],
        }
    )
    augmenter = RBMFeatureAugmenter(Domain(table), hidden_layer_sizes=8, max_iter=20)
    saved = pickle.dumps(augmenter.fit(table, corpus.few))
    assert b"Oslo" in saved and b"Timbuktu" not in saved and b"card0007" not in saved


def test_unnamed_auxiliary_cells_take_the_names_of_the_table(corpus, table):
    named, unnamed = (
        RBMFeatureAugmenter(Domain(rows), **QUICK).fit_transform(
            table[:40], corpus.y[:40]
        )
        for rows in (table[40:], table[40:].to_numpy())
    )
    assert (named != unnamed).nnz == 0


@pytest.mark.parametrize("name", ["vectorizer_", "rbm_vectorizer_"])
def test_the_fitted_vectorizers_read_new_rows(corpus, table, name):
    augmenter = RBMFeatureAugmenter(Domain(table[40:]), **QUICK)
    vectorizer = getattr(augmenter.fit(table[:40], corpus.y[:40]), name)
    columns = vectorizer.transform(table).toarray()
    price = columns[:, vectorizer.get_feature_names_out().tolist().index("price")]
    assert (price.min(), price.max()) == (0, 1)
    assert vectorizer.column_kinds_ == augmenter.column_kinds_


def test_steps_that_read_labels_belong_after_the_augmenter(corpus):
    steps = make_pipeline(CountVectorizer(), KernelAlignmentSelector())
    with pytest.raises(ValueError, match="Put those steps after the augmenter"):
        RBMFeatureAugmenter(vectorizer=steps).fit(corpus.X, corpus.y)
    augmenter = RBMFeatureAugmenter(vectorizer=steps[0], **QUICK)
    model = make_pipeline(augmenter, steps[1], LinearSVC()).fit(corpus.X, corpus.y)
    assert model.score(corpus.X_test, corpus.y_test) > 0.9


@pytest.mark.parametrize(
    "transformer", [RBMFeatureAugmenter(**QUICK), KernelAlignmentSelector()]
)
def test_labels_in_another_order_than_the_rows_are_noticed(topics, transformer):
    X = pd.DataFrame(topics.X[:20])
    with pytest.raises(ValueError, match="index"):
        transformer.fit(X, pd.Series(topics.y[:20])[::-1])
