"""A saved model keeps nothing that only one row has."""

import hashlib
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skhet import Domain, Featurizer, HeteroEmbeddingClassifier, RBMFeatureAugmenter

ESTIMATORS = [
    HeteroEmbeddingClassifier(tol=0.3),
    RBMFeatureAugmenter(hidden_layer_sizes=(4,), max_iter=2),
    Featurizer(),
]


def test_typical_values_of_each_column_and_no_text():
    table = pd.DataFrame(
        {
            "size": [*range(9, -1, -1), *[np.nan] * 10],
            "city": ["Rome", "Paris", "Rome", "Rome", "Rome"] * 4,
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"] * 10),
            "body": [f"a private text number {i}" for i in range(20)],
        }
    )
    rows = Featurizer().fit(table).fitted_.reader.typical_rows
    size, city, day, body = zip(*rows, strict=True)
    assert size == (0.5, 2.5, 4.5, 6.5, 8.5)
    assert city == ("Paris", "Rome", "Rome", "Rome", "Rome")
    assert set(pd.to_datetime(day)) == set(table.day)
    assert body == (None,) * 5


def test_no_number_of_one_row():
    X = np.random.RandomState(0).randn(51, 3) * [1, 10, 100]
    saved = pickle.dumps(HeteroEmbeddingClassifier(tol=0.3).fit(X, X[:, 0] > 0))
    assert not any(value.tobytes() in saved for value in X.flat)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_a_value_of_one_row_changes_no_term_or_category(corpus, estimator):
    def names(card, town):
        texts = [f"{corpus.X[0]} {card}", *corpus.X[1:]]
        towns = [town, *np.resize(["Lyon", "Porto"], len(texts) - 1)]
        fitted = estimator.fit(pd.DataFrame({"body": texts, "town": towns}), corpus.y)
        saved = pickle.dumps(fitted)
        for secret in (card, card[4:8], town.lower()):
            assert secret.encode() not in saved.lower()
            assert hashlib.sha256(secret.encode()).hexdigest()[:6].encode() not in saved
        return pickle.loads(saved).vectorizer_.get_feature_names_out().tolist()

    assert names("qzjkqvqzzkjvvqkz", "Llanfair") == names("zzqjjvkkqjzvqqjz", "Ystrad")


def test_no_word_of_one_row_of_the_target_or_a_source(corpus):
    def private(texts, mark):
        return [f"{text} {mark}{i:04}secret" for i, text in enumerate(texts)]

    X = private(corpus.X, "ours")
    X[3] = X[0]  # a message that was entered twice is still one message
    source = Domain(private(corpus.source.X, "theirs"), corpus.source.y)
    model = HeteroEmbeddingClassifier(source=source).fit(X, corpus.few)
    saved = pickle.dumps(model)
    assert b"fr0w1x" in saved and b"en0w1x" in saved
    assert not re.search(rb"\d{4}secret|\n0123\n", saved)
    loaded = pickle.loads(pickle.dumps(pickle.loads(saved)))
    for rows in (X, corpus.X_test):
        assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("in_struct", [False, True])
def test_no_key_that_only_one_rows_dict_has(in_struct):
    dicts = [{"team": "ab"[i % 2], "size": i % 5} for i in range(30)]
    dicts[3]["jane@example.org"] = "yes"
    X = pd.DataFrame({"cc": dicts}) if in_struct else dicts
    fitted = Featurizer().fit(X)
    assert b"jane" not in pickle.dumps(fitted)
    assert_array_equal(fitted.transform(X[3:4]), fitted.transform(X)[3:4])


def test_a_stock_phrase_is_no_secret():
    texts = ["where is my parcel", "cancel this order"] * 3
    assert (
        "parcel" in Featurizer(lsa_components=None).fit(texts).get_feature_names_out()
    )


@pytest.mark.parametrize(
    "names",
    [
        {"classes": ["parcel", "refund"]},
        {"classes": ["A", "B"], "label_terms": {"A": "parcel", "B": "refund"}},
    ],
)
def test_the_words_of_class_names_are_no_secret(names):
    texts = ["my parcel is late", "my refund is late", "it is late", "my fee"]
    model = HeteroEmbeddingClassifier(**names).fit(texts)
    assert model.predict(["a parcel", "a refund"]).tolist() == names["classes"]
    assert b"fee" not in pickle.dumps(
        model.vectorizer_.get_feature_names_out().tolist()
    )


def test_a_source_with_one_description_a_class_keeps_the_targets_words(corpus):
    descriptions = [" ".join(f"fr{t}w{i}x" for i in range(40)) for t in range(3)]
    source = Domain(descriptions, ["A", "B", "C"])
    model = HeteroEmbeddingClassifier(source=source, classes=["A", "B", "C"])
    predicted = model.fit(corpus.X).predict(corpus.X_test)
    assert np.mean(predicted == np.resize(["A", "B", "C"], len(predicted))) > 0.9
