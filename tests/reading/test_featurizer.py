import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier
from tests.saved.encoder import LetterEncoder


@pytest.fixture(scope="module")
def table(corpus):
    rng = np.random.default_rng(0)
    prices = pd.Series(rng.integers(1000, 3000, 150)).map("${:,}".format)
    return pd.DataFrame(
        {
            "ticket_id": range(150),
            "body": corpus.X,
            "shop": rng.choice(["north", "south", None], 150),
            "price": prices.mask(prices.index % 7 == 0),
            "day": pd.date_range("2024-01-01", periods=150),
        }
    )


def test_logistic_regression_takes_a_raw_table(table, corpus):
    model = make_pipeline(Featurizer(), LogisticRegression())
    assert cross_val_score(model, table, corpus.y, cv=3).mean() > 0.9


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd), ("polars", pl)])
def test_set_output_gives_named_columns(table, library, frame):
    featurizer = Featurizer(lsa_components=2, encoder=LetterEncoder())
    output = featurizer.set_output(transform=library).fit_transform(table)
    assert isinstance(output, frame.DataFrame)
    columns = list(output.columns)
    assert columns[:4] == ["body:words[0]", "body:words[1]", "price", "price:missing"]
    assert {"shop=north", "day:time", "body:embedding[0]"} < set(columns)
    assert_allclose(pickle.loads(pickle.dumps(featurizer)).transform(table), output)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learns_checks_of_names(check):
    check("Featurizer", Featurizer())


def test_without_lsa_the_columns_are_the_words(corpus):
    featurizer = Featurizer(lsa_components=None).fit(corpus.X)
    row = featurizer.transform(["fr0w1x"])
    assert "fr0w1x" in featurizer.get_feature_names_out()[row.indices]


def test_clones_share_an_encoder():
    featurizer = Featurizer(encoder=LetterEncoder())
    assert clone(featurizer).encoder is featurizer.encoder


def test_an_encoder_reads_texts_that_share_no_term():
    assert Featurizer(encoder=LetterEncoder()).fit_transform(["hm", "sp"]).any()
    with pytest.raises(ValueError, match="shares no word with another"):
        Featurizer().fit(["hm", "sp"])


def selected_words():
    return make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=60))


@pytest.mark.parametrize("in_table", [False, True])
def test_a_step_that_reads_labels_gets_the_labelled_rows(corpus, table, in_table):
    half = np.where(np.arange(150) < 75, corpus.y, None)
    X, vectorizer = corpus.X, selected_words()
    if in_table:
        X, vectorizer = table, make_column_transformer((vectorizer, "body"))
    names = Featurizer(vectorizer=vectorizer).fit(X, half).vectorizer_
    assert (
        np.mean(["filler" not in name for name in names.get_feature_names_out()]) > 0.8
    )


def test_the_steps_before_it_get_every_row(corpus):
    texts = [*corpus.X[:-1], "unlabelled"]
    fitted = Featurizer(vectorizer=selected_words()).fit(texts, [*corpus.y[:-1], None])
    assert "unlabelled" in fitted.vectorizer_[0].vocabulary_


def test_each_domain_gives_such_a_step_its_own_labels(corpus):
    source = Domain(corpus.X[75:], corpus.y[75:])
    model = HeteroEmbeddingClassifier(vectorizer=selected_words(), source=source)
    model.fit(corpus.X[:75], np.where(np.arange(75) < 30, corpus.y[:75], None))
    assert model.evidence_weights_["source"] > 0
    assert np.mean(model.predict_source(corpus.X_test) == corpus.y_test) > 0.9


def test_such_a_step_needs_a_label(corpus):
    with pytest.raises(ValueError, match="steps that read labels, but no row"):
        Featurizer(vectorizer=selected_words()).fit(corpus.X)
    Featurizer(vectorizer=selected_words()[:1]).fit(corpus.X)
