import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_a_gap_among_texts_is_an_empty_text(container):
    assert Domain(container(["a", None, "b"])).X.tolist() == ["a", "", "b"]


def test_a_message_starts_with_whose_rows_they_are():
    source = Domain(np.array([[np.inf], [0]]), [0, 1])
    with pytest.raises(ValueError, match=r"^The source's X contains infinity\."):
        fit(np.eye(2), [0, 1], source=source)


@pytest.fixture(scope="module")
def numbers():
    y = np.repeat([0, 1], 20)
    values = np.random.RandomState(0).randn(40, 2) + 3 * y[:, None]
    return pd.DataFrame(values, columns=["a", "b"]), y


def fit(X, y=None, **parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters).fit(X, y)


@pytest.fixture(scope="module")
def plain(numbers):
    return fit(*numbers)


@pytest.mark.parametrize("dtype", [float, "Int64", object, "string", "category"])
@pytest.mark.parametrize("n_gaps", [0, 10])
def test_an_identifier_among_numbers_is_ignored(numbers, plain, dtype, n_gaps):
    X, y = numbers
    ids = pd.Series([None] * n_gaps + list(range(n_gaps, 40)), dtype="Int64")
    table = X.assign(id=ids.astype(dtype))
    model = fit(table, y)
    assert model.column_kinds_ == {"a": "number", "b": "number", "id": "ignored"}
    found = model.predict_proba(X.assign(id=range(5000, 5040)))
    assert_allclose(found, plain.predict_proba(X), atol=1e-5)


def test_a_sources_identifier_is_ignored(numbers):
    X, y = numbers
    model = fit(X, y, source=Domain(X.assign(id=range(40)), y))
    found = [model.predict_source(X.assign(id=value)) for value in (-1000, 1000)]
    assert_array_equal(*found)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_every_way_in_fills_a_gap_with_the_median(numbers, container):
    X, y = numbers
    gaps = container(X.assign(a=X.a.where(X.index % 3 > 0)))
    filled = container(X.assign(a=X.a.where(X.index % 3 > 0, X.a.median())))
    X = container(X)
    models = [fit(X, y, source=Domain(X, y, pairs=(Z, Z))) for Z in (gaps, filled)]
    assert_allclose(models[0].predict_proba(gaps), models[1].predict_proba(filled))
    assert_array_equal(models[0].predict_source(gaps), models[0].predict_source(filled))
    learner = ProactiveLearner(HeteroEmbeddingClassifier()).fit(X, y)
    assert len(learner.query(gaps)[0]) == 1


def test_a_lazy_frame_is_refused_with_the_cure(numbers):
    X, y = numbers
    lazy = pl.from_pandas(X).lazy()
    for call in (fit(X, y).predict, Domain, lambda rows: fit(rows, y)):
        with pytest.raises(TypeError, match=r"lazy frame.*collect\(\)"):
            call(lazy)


TEXTS = [
    "my card is lost",
    "lost my card again",
    "my refund is late",
    "late refund again",
]


@pytest.mark.parametrize("vectorizer", [None, TfidfVectorizer()])
def test_a_text_with_no_known_feature_gets_the_lowest_score(vectorizer):
    model = fit(TEXTS, [0, 0, 1, 1], vectorizer=vectorizer)
    blank = model.score_samples(["", "  ", None, "Привет мир"])
    others = model.score_samples([*TEXTS, "again", "is", "a late recipe"])
    assert np.isfinite(blank).all() and np.ptp(blank) == 0
    assert blank[0] < others.min()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_key_of_label_terms_in_another_spelling():
    classes = ["lost_card", "refund"]
    for key in ("Lost_card", "lost card"):
        model = fit(TEXTS, classes=classes, label_terms={key: "late", "Refund": "card"})
        assert model.predict(TEXTS[:1]) == "refund"
