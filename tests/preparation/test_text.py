import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from skhet import Domain, HeteroEmbeddingClassifier
from skhet.preparation import _text
from skhet.preparation._vectorizer import DefaultVectorizer

TEXTS = ["Has my card arrived?", "my card, my CARD is lost", "top up failed", "a fee"]


def names_of(vectorizer, kind):
    names = vectorizer.get_feature_names_out()
    return [n for n in names if n.startswith("chars:") == (kind == "characters")]


def test_blocks_equal_scikit_learns_tfidf():
    vectorizer = DefaultVectorizer()
    matrices = [
        vectorizer.fit_transform(TEXTS),
        vectorizer.transform(["lost a carton"]),
    ]
    references = [
        TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+"),
        TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 4)),
    ]
    union = make_union(*references)
    expected = [union.fit_transform(TEXTS), union.transform(["lost a carton"])]
    for matrix, wanted in zip(matrices, expected, strict=True):
        assert_allclose(matrix.toarray(), wanted.toarray(), atol=1e-6)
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
    assert names_of(DefaultVectorizer().fit([text]), "words") == words


def test_ngrams_suit_the_length_and_the_script():
    long = [" ".join(f"w{i * j}" for j in range(80)) for i in range(10)]
    assert not names_of(DefaultVectorizer().fit(long), "characters")
    chinese = DefaultVectorizer().fit(["今天天气很好 " * 80, "我的卡到了吗 " * 80])
    sizes = {len(name) - len("chars:") for name in names_of(chinese, "characters")}
    assert sizes == {1, 2, 3}


def test_only_a_large_corpus_is_pruned():
    texts = [f"once{i} " + f"everywhere topic{i % 5} " * 150 for i in range(200)]
    assert len(names_of(DefaultVectorizer().fit(texts[:10]), "words")) == 16
    pruned = names_of(DefaultVectorizer().fit(texts), "words")
    assert pruned == [f"topic{i}" for i in range(5)]


def test_vocabulary_keeps_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(_text, "MAX_TERMS", 2)
    monkeypatch.setattr(_text, "_MAX_CANDIDATE_CHARACTERS", 20)
    vectorizer = DefaultVectorizer()
    matrix = vectorizer.fit_transform(TEXTS)
    assert names_of(vectorizer, "words") == ["card", "my"]
    assert matrix.shape == (4, 4)
    assert_allclose(matrix.toarray(), vectorizer.transform(TEXTS).toarray())


def test_empty_texts_are_empty_rows_and_change_no_other():
    matrix = DefaultVectorizer().fit_transform([*TEXTS, None, np.nan, " ", "", pd.NA])
    assert matrix[4:].nnz == 0
    expected = DefaultVectorizer().fit_transform(TEXTS)
    assert_allclose(matrix[:4].toarray(), expected.toarray())
    with pytest.raises(ValueError, match="every text is empty"):
        DefaultVectorizer().fit(["", None])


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
    vectorizer = DefaultVectorizer()
    expected = vectorizer.fit_transform(TEXTS).toarray()
    assert_allclose(vectorizer.transform(container(TEXTS)).toarray(), expected)
    fitted = DefaultVectorizer().fit_transform(container(TEXTS))
    assert_allclose(fitted.toarray(), expected)


def test_a_saved_model_reads_the_words_of_one_row_but_does_not_spell_them(corpus):
    def private(texts, mark):
        return [f"{text} {mark}{i:04}secret" for i, text in enumerate(texts)]

    X = private(corpus.X, "ours")
    X[3] = X[0]
    source = Domain(private(corpus.source.X, "theirs"), corpus.source.y)
    model = HeteroEmbeddingClassifier(source=source).fit(X, corpus.few)
    saved = pickle.dumps(model)
    assert b"fr0w1x" in saved and b"en0w1x" in saved
    assert not re.search(rb"\d{4}secret|\n0123\n", saved)
    loaded = pickle.loads(pickle.dumps(pickle.loads(saved)))
    for rows in (X, corpus.X_test):
        assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert loaded.vectorizer_.transform(["ours0007secret"]).nnz == (
        model.vectorizer_.transform(["ours0007secret"]).nnz
    )
