import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from skhet import Featurizer
from skhet.columns import _terms

TEXTS = ["Has my card arrived?", "my card, my CARD is lost", "top up failed", "a fee"]


def fitted(texts):
    return Featurizer().fit(texts).vectorizer_


def names_of(vectorizer, kind):
    names = vectorizer.get_feature_names_out()
    return [n for n in names if n.startswith("chars:") == (kind == "characters")]


def test_blocks_equal_scikit_learns_tfidf():
    vectorizer = fitted(TEXTS)
    shared = {"sublinear_tf": True, "min_df": 2}
    union = make_union(
        TfidfVectorizer(token_pattern=r"\w+", **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **shared),
    ).fit(TEXTS)
    for texts in (TEXTS, ["lost a carton"]):
        expected = union.transform(texts).toarray()
        assert_allclose(vectorizer.transform(texts).toarray(), expected, atol=1e-6)
    assert vectorizer.column_kinds_ == {"text": "text"}
    assert "chars:card" in names_of(vectorizer, "characters")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("card_arrival", ["arrival", "card"]),
        ("Cafe\u0301 CAFÉ à", ["café", "à"]),
        ("हिन्दी भाषा", ["भाषा", "हिन्दी"]),
        ("在Google工作", ["google", "作", "在", "工"]),
        ("great😀!", ["great", "😀"]),
    ],
)
def test_words(text, words):
    assert names_of(fitted([text, f"{text} once"]), "words") == words


def test_ngrams_suit_the_length_and_the_script():
    long = [" ".join(f"w{i * j}" for j in range(80)) for i in range(10)]
    assert not names_of(fitted(long), "characters")
    chinese = fitted(["今天天气很好 " * 80, "今天我的卡到了吗 " * 80])
    sizes = {len(name) - len("chars:") for name in names_of(chinese, "characters")}
    assert sizes == {1, 2, 3}


def test_only_a_large_corpus_drops_its_commonest_words():
    texts = [f"once{i} " + f"everywhere topic{i % 5} " * 150 for i in range(200)]
    topics = [f"topic{i}" for i in range(5)]
    assert names_of(fitted(texts[:10]), "words") == ["everywhere", *topics]
    assert names_of(fitted(texts), "words") == topics


def test_vocabulary_keeps_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(_terms, "MAX_TERMS", 2)
    monkeypatch.setattr(_terms, "_MAX_CANDIDATE_CHARACTERS", 20)
    texts = [*TEXTS, "my card is late"]
    featurizer = Featurizer(lsa_components=None)
    matrix = featurizer.fit_transform(texts)
    assert names_of(featurizer, "words") == ["card", "my"]
    assert matrix.shape == (5, 4)
    assert_allclose(matrix.toarray(), featurizer.transform(texts).toarray())


def test_empty_texts_are_empty_rows_and_change_no_other():
    words = Featurizer(lsa_components=None)
    matrix = words.fit_transform([*TEXTS, None, np.nan, " ", "", pd.NA])
    assert matrix[4:].nnz == 0
    assert_allclose(matrix[:4].toarray(), words.fit_transform(TEXTS).toarray())
    with pytest.raises(ValueError, match="every text is empty"):
        words.fit(["", None])


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"body": texts}),
        lambda texts: [text.encode() for text in texts],
    ],
)
def test_containers(container):
    expected = fitted(TEXTS).transform(TEXTS).toarray()
    assert_allclose(fitted(TEXTS).transform(container(TEXTS)).toarray(), expected)
    assert_allclose(fitted(container(TEXTS)).transform(TEXTS).toarray(), expected)
