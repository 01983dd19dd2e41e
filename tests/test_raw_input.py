"""Texts and tables go straight in: in the classifier, the learner and a Domain."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfVectorizer,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet._exceptions import UnlabelledClassWarning
from skhet.inspection import explain
from skhet.model_selection import LabeledKFold, mask_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = [
    "has my card arrived",
    "my new card has not arrived yet",
    "when will the card arrive",
    "still waiting for my card in the post",
    "track the delivery of my card",
    "I want a refund",
    "how do I request a refund for this order",
    "please refund my money",
    "can I get my money back for the order",
    "the shop promised a refund",
]
NAMES = ["card_arrival", "request_refund"]
TRUTH = np.repeat(NAMES, 5)
CONTAINERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


def named(**parameters):
    return HeteroEmbeddingClassifier(**{"classes": NAMES, **parameters}, random_state=0)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("wrap", [clone, ProactiveLearner])
def test_ten_texts_and_two_names(container, wrap):
    model = wrap(named()).fit(container(TEXTS))
    assert_array_equal(model.predict(container(TEXTS)), TRUTH)
    assert model.predict(["it never arrived", "refunded?"]).tolist() == NAMES


BY_COLUMN = make_column_transformer(
    (OneHotEncoder(), ["city"]), (TfidfVectorizer(), "body")
)


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(binary=True),
        HashingVectorizer(n_features=4096),
        make_pipeline(TfidfVectorizer(), TruncatedSVD(4, random_state=0)),
        make_union(
            TfidfVectorizer(), TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4))
        ),
        BY_COLUMN,
        make_pipeline(BY_COLUMN),
    ],
)
def test_names_are_read_by_the_users_vectorizer(vectorizer):
    is_by_column = "body" in repr(vectorizer)
    X = pd.DataFrame({"body": TEXTS, "city": list("ab") * 5}) if is_by_column else TEXTS
    assert_array_equal(named(vectorizer=vectorizer).fit(X).predict(X), TRUTH)


def test_a_script_without_spaces():
    texts = [
        "今天的足球比赛",
        "足球队赢了比赛",
        "他喜欢踢足球",
        "比赛很精彩",
        "球队输了",
    ]
    texts += ["股票价格上涨", "银行股票下跌", "我买了股票", "价格太高", "银行利率上涨"]
    classifier = named(classes=["足球比赛", "股票价格"]).fit(texts)
    assert classifier.predict(["昨天的球赛", "股价下跌"]).tolist() == [
        "足球比赛",
        "股票价格",
    ]


def test_descriptions_stand_for_names():
    terms = {0: "money back, refund", 1: "card delivery"}
    classifier = named(classes=[0, 1], label_terms=terms).fit(TEXTS)
    assert_array_equal(classifier.predict(TEXTS), [1] * 5 + [0] * 5)


def test_names_that_add_nothing_are_warned_of_once():
    learner = ProactiveLearner(named(classes=[*NAMES, "zebra", "quokka"]))
    with pytest.warns(
        UserWarning, match=r"\['quokka', 'zebra'\].*label_terms"
    ) as found:
        learner.fit(TEXTS)
        for row in (0, 5):
            learner.label([row], [TRUTH[row]]).predict(TEXTS)
    assert len(found) == 1


def test_labelling_one_of_those_classes_brings_no_new_warning():
    learner = ProactiveLearner(named(classes=[*NAMES, "zebra", "quokka"]))
    # The command hides this category.
    with pytest.warns(UnlabelledClassWarning, match="match nothing") as found:
        learner.fit(TEXTS).label([0], ["zebra"])
    assert len(found) == 1


@pytest.mark.parametrize("vectorizer", [None, TfidfVectorizer()])
def test_empty_texts_are_no_evidence(corpus, vectorizer):
    classifier = HeteroEmbeddingClassifier(vectorizer=vectorizer, random_state=0)
    expected = classifier.fit(corpus.X, corpus.few).predict_proba(corpus.X_test)
    classifier.fit([*corpus.X, *["", " ", None] * 10], [*corpus.few, *[None] * 30])
    assert abs(classifier.predict_proba(corpus.X_test) - expected).mean() < 0.02
    assert classifier.predict_proba([""]).max() < 0.5


def make_shop(seed):
    """Each column but the first and the last tells one class from the others."""
    y = np.arange(120) % 6
    random = np.random.RandomState(seed)
    words = np.where(y == 1, "it is broken", "all is well")
    table = pd.DataFrame(
        {
            "id": range(120),
            "note": [f"{w} with order {random.randint(9)} today" for w in words],
            "city": np.where(y == 2, "Rome", random.choice(["Oslo", "Bern"], 120)),
            "paid": y == 3,
            "price": random.normal(1000 + 500 * (y == 4), 50),
            "day": pd.to_datetime(19000 + 90 * (y == 5) + y % 2, unit="D"),
            "weight": np.where(random.rand(120) < 0.3, np.nan, random.rand(120)),
        }
    )
    return table, y


@pytest.fixture(scope="module")
def shop():
    return make_shop(0)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_kind_of_column_is_used(shop, container):
    table, y = shop
    classifier = HeteroEmbeddingClassifier(random_state=0)
    classifier.fit(container(table), mask_labels(y, 8, random_state=0))
    kinds = ["ignored", "text", "category", "boolean", "number", "date", "number"]
    assert classifier.column_kinds_ == dict(zip(table, kinds, strict=True))
    assert classifier.score(container(table), y) > 0.95
    found = explain(classifier, container(table[2:6]), n_features=1)
    assert found.feature.tolist() == ["city", "paid", "price", "day"]
    unseen = table[y == 4].assign(city="Lima", note=None, weight=np.nan)
    assert set(classifier.predict(unseen)) == {4}


def test_a_table_in_a_learner_and_a_domain():
    def scores(seed, container=pd.DataFrame):
        table, y = make_shop(seed)
        source, X = Domain(container(table[:60]), y[:60]), container(table[60:])
        classifier = HeteroEmbeddingClassifier(source=source, classes=range(6))
        learner = ProactiveLearner(classifier, random_state=0).fit(X)
        first = learner.score(X, y[60:])
        rows, _ = learner.query(n_instances=12)
        return first, learner.label(rows, y[60:][rows]).score(container(table), y)

    first, later = np.transpose([scores(seed) for seed in range(6)])
    assert first.mean() > 0.8 and later.min() > 0.8
    for container in CONTAINERS[1:]:
        assert scores(0, container) == (first[0], later[0])


@pytest.mark.parametrize("gaps_in_fit", [True, False])
def test_an_array_with_gaps(blobs, gaps_in_fit):
    X = np.where(np.random.RandomState(0).rand(*blobs.X.shape) < 0.1, np.nan, blobs.X)
    classifier = HeteroEmbeddingClassifier(random_state=0)
    imputed = make_pipeline(SimpleImputer(), clone(classifier))
    ours, theirs = (
        model.fit(X if gaps_in_fit else blobs.X, blobs.few).score(X, blobs.y)
        for model in (classifier, imputed)
    )
    assert ours > max(theirs - 0.02, 0.8)


def test_two_text_columns_keep_the_words_that_they_share(corpus):
    X, X_test = (
        pd.DataFrame({"title": texts, "body": texts})
        for texts in (corpus.X, corpus.X_test)
    )
    steps = make_column_transformer(*((TfidfVectorizer(), name) for name in X))
    for vectorizer in (None, steps):
        classifier = named(
            classes=corpus.classes,
            vectorizer=vectorizer,
            label_embeddings=corpus.vectors,
        )
        assert classifier.fit(X).score(X_test, corpus.y_test) > 0.9


def test_prefixes_inside_a_pipeline_keep_the_source(corpus):
    steps = make_pipeline(make_column_transformer((TfidfVectorizer(), "body")))
    source = Domain(corpus.X[::2], corpus.y[::2], vectorizer=TfidfVectorizer())
    classifier = named(classes=corpus.classes, vectorizer=steps, source=source)
    classifier.set_params(evidence="source").fit(pd.DataFrame({"body": corpus.X[1::2]}))
    assert classifier.score(pd.DataFrame({"body": corpus.X_test}), corpus.y_test) > 0.9


def test_vectors_behind_a_pipeline_step_are_warned_of(corpus):
    classifier = HeteroEmbeddingClassifier(label_embeddings=corpus.vectors)
    with pytest.warns(UserWarning, match="label_embeddings.*vectorizer="):
        make_pipeline(TfidfVectorizer(), classifier).fit(corpus.X, corpus.few)


class Encoder:
    """Knows two synonyms, and counts its work."""

    def __init__(self):
        self.seen = Counter()

    def __deepcopy__(self, memo):
        raise AssertionError("a model of gigabytes must not be copied")

    def __getstate__(self):
        return {"seen": Counter()}

    def encode(self, texts):
        self.seen.update(texts)
        texts = [
            t.replace("plastic", "card").replace("rebate", "refund") for t in texts
        ]
        return HashingVectorizer(n_features=256).transform(texts).toarray()


def test_the_encoder_reads_texts_names_and_sources():
    classifier = named(classes=["plastic", "rebate"], encoder=Encoder()).fit(TEXTS)
    assert classifier.predict(["my card", "a refund"]).tolist() == ["plastic", "rebate"]

    source = Domain(
        [f"plastic {n}" for n in "ab"] + [f"rebate {n}" for n in "ab"], [0, 0, 1, 1]
    )
    classifier = named(classes=[0, 1], encoder=Encoder(), source=source).fit(TEXTS)
    assert classifier.predict(["my card", "a refund"]).tolist() == [0, 1]


def test_the_encoder_reads_only_the_texts_that_the_vectorizer_does():
    leak = [f"closed by agent {i} as {label}" for i, label in enumerate(TRUTH)]
    X = pd.DataFrame({"outcome": leak, "body": TEXTS, "city": leak})
    classifier = named(vectorizer=BY_COLUMN, encoder=Encoder()).fit(X)
    assert set(TEXTS) <= set(classifier.encoder.seen)
    assert not set(leak) & set(classifier.encoder.seen)


def test_a_text_is_encoded_once_in_a_search_and_a_learner(corpus):
    classifier = HeteroEmbeddingClassifier(
        encoder=(encoder := Encoder()), n_components=8, tol=0.3
    )
    GridSearchCV(classifier, {"lsa_components": [5, 9]}, cv=LabeledKFold(2)).fit(
        corpus.X, corpus.few
    )
    learner = ProactiveLearner(classifier).fit(corpus.X, corpus.few)
    for _ in range(2):
        rows, texts = learner.query(n_instances=2)
        learner.label(rows, corpus.y[rows]).predict(texts)
    assert set(corpus.X) <= set(encoder.seen)
    assert set(encoder.seen.values()) == {1}


def test_a_text_is_encoded_once_for_good_with_memory(tmp_path):
    first, second = (
        named(encoder=Encoder(), memory=tmp_path).fit(TEXTS) for _ in range(2)
    )
    assert_allclose(first.predict_proba(TEXTS), second.predict_proba(TEXTS))
    assert set(TEXTS) <= set(first.encoder.seen) - set(second.encoder.seen)


def test_a_name_without_the_package_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[encoder\]"'):
        named(encoder="some/model").fit(TEXTS)
