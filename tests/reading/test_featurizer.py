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
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.utils import estimator_checks

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier, KernelAlignmentSelector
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


def test_the_steps_beside_it_get_every_row(corpus, table):
    X = table.assign(shop=["north"] * 149 + ["new"])
    steps = make_column_transformer(
        (selected_words(), "body"), (OneHotEncoder(), ["shop"])
    )
    half = np.where(np.arange(150) < 75, corpus.y, None)
    fitted = Featurizer(vectorizer=steps).fit(X, half)
    assert "onehotencoder__shop_new" in fitted.get_feature_names_out()
    assert pickle.dumps(fitted).count(b"skhet.") == 1


def test_a_target_encoder_does_not_leak_a_rows_own_label():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    X = pd.DataFrame({"user": rng.integers(400, size=300).astype(str)})
    encoded = Featurizer(vectorizer=TargetEncoder()).fit_transform(X, y)
    assert np.corrcoef(encoded.ravel(), y)[0, 1] < 0.2


def test_a_steps_own_mark_is_not_taken_for_a_class(blobs):
    y = np.where(np.arange(90) < 30, blobs.codes % 2 + 1, 0)
    selector = KernelAlignmentSelector(k=2, missing_label=0)
    model = HeteroEmbeddingClassifier(missing_label=0, vectorizer=selector)
    assert model.fit(blobs.X, y).vectorizer_.get_support().sum() == 2


def test_skhets_own_steps_refuse_tags_by_name(blobs):
    tags = np.eye(3, dtype=int)[blobs.codes]
    model = HeteroEmbeddingClassifier(vectorizer=KernelAlignmentSelector())
    with pytest.raises(ValueError, match="KernelAlignmentSelector needs one class"):
        model.fit(blobs.X, tags)


def test_a_doubtful_mark_is_refused_with_cures_that_work(blobs):
    y = np.where(np.arange(90) < 30, blobs.codes, -1)
    step = SelectKBest(k=2)
    with pytest.raises(ValueError, match="Featurizer cannot be told"):
        Featurizer(vectorizer=step).fit(blobs.X, y)
    Featurizer(vectorizer=step).fit(blobs.X, np.where(y < 0, None, y))
    HeteroEmbeddingClassifier(vectorizer=step, missing_label=-1).fit(blobs.X, y)


def test_such_a_step_needs_a_label(corpus):
    with pytest.raises(ValueError, match="steps that read labels, but no row"):
        Featurizer(vectorizer=selected_words()).fit(corpus.X)
    Featurizer(vectorizer=selected_words()[:1]).fit(corpus.X)
