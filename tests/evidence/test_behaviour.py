"""The first stage: each kind of evidence, its weight, and zero-shot learning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.accuracy._tasks import TASKS
from benchmarks.common.protocol import calibration_error
from benchmarks.transfer.sources import shuffled, two_sites
from skhet import Domain, HeteroEmbeddingClassifier
from skhet.data._rows import sample_rows
from skhet.model_selection import mask_labels
from skhet.preparation._views import nearest_nodes


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def test_neighbors_beat_the_labelled_rows_alone(digits):
    X, y, X_test, y_test = digits
    few = mask_labels(y, 2, random_state=0)
    alone, helped = (
        HeteroEmbeddingClassifier(evidence=evidence, random_state=0).fit(X, few)
        for evidence in (None, "auto")
    )
    assert helped.score(X_test, y_test) > alone.score(X_test, y_test) + 0.08
    assert list(helped.evidence_weights_) == ["neighbors"]


@pytest.mark.parametrize("evidence", ["auto", None])
def test_probabilities_are_calibrated(digits, evidence):
    X, y, X_test, y_test = digits
    model = HeteroEmbeddingClassifier(evidence=evidence, random_state=0)
    proba = model.fit(X, mask_labels(y, 5, random_state=0)).predict_proba(X_test)
    assert calibration_error(proba, proba.argmax(axis=1) == y_test) < 0.1


@pytest.mark.parametrize(
    "evidence", ["names", "source", ("neighbors", "source"), "auto"]
)
def test_zero_shot(text_classifier, corpus, evidence):
    text_classifier.set_params(classes=corpus.classes, evidence=evidence).fit(corpus.X)
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.9


@pytest.mark.parametrize("with_pool", [True, False])
def test_a_class_with_no_label_is_found(text_classifier, corpus, with_pool):
    labels = np.where(corpus.few == "sport", None, corpus.few)
    text_classifier.set_params(classes=corpus.classes)
    if with_pool:
        text_classifier.fit(corpus.X, labels)
    else:
        # The vocabulary must have seen the words of the missing class.
        text_classifier.fit(corpus.X, labels, np.not_equal(labels, None))
    predicted = text_classifier.predict(corpus.X_test)
    assert np.mean(predicted[corpus.y_test == "sport"] == "sport") > 0.7
    assert np.mean(predicted == corpus.y_test) > 0.8


@pytest.mark.usefixtures("real_data")
def test_a_class_with_no_label_survives_many_labels_of_the_others():
    task = TASKS["masakhanews-fra"]
    data = task.load(0, False)
    labels, is_health = mask_labels(data.y, 30, random_state=0), data.y == "health"
    labels[is_health] = None
    model = task.classifier(data, False).set_params(random_state=0).fit(data.X, labels)
    assert np.mean(model.predict(data.X)[is_health] == "health") > 0.45


def test_labels_of_only_one_of_two_classes_show_that_it_is_common():
    rng = np.random.RandomState(0)
    y_source, y = np.arange(200) % 2, (np.arange(200) < 186).astype(int)
    X_source, X = (rng.randn(200, 4) + 0.6 * codes[:, None] for codes in (y_source, y))
    labels = np.where(np.arange(200) < 8, y, -1)
    model = HeteroEmbeddingClassifier(
        source=Domain(pd.DataFrame(X_source, columns=list("abcd")), y_source),
        classes=[0, 1],
        missing_label=-1,
        random_state=0,
    )
    table = pd.DataFrame(X, columns=list("abcd"))
    score = model.fit(table, labels).score(table[8:], y[8:])
    assert score > 0.87  # 0.85 when the classes start out equal


@pytest.mark.parametrize("n_rows", [2, 4])
def test_a_tiny_source_is_enough(n_rows):
    texts = ["goal team", "bank shares", "team wins", "bank loss"]
    labels = ["sport", "money"] * 2
    source = Domain(texts[:n_rows], labels[:n_rows])
    model = HeteroEmbeddingClassifier(vectorizer=TfidfVectorizer(), source=source)
    assert model.set_params(classes=labels).fit(texts).predict(texts).tolist() == labels


def test_nothing_tells_the_classes_apart(blobs, corpus):
    model = HeteroEmbeddingClassifier(classes=corpus.classes)
    with pytest.raises(ValueError, match=r"Nothing tells.*label_embeddings.*a source"):
        model.fit(blobs.X)
    with pytest.warns(UserWarning, match=r"no labelled row: \['sport'\]"):
        model.fit(blobs.X, np.where(blobs.few == "sport", None, blobs.few))
    assert model.classes_.tolist() == corpus.classes


def test_a_source_with_unrelated_labels_cannot_stand_in(text_classifier, corpus):
    text_classifier.set_params(classes=corpus.classes, label_embeddings=None)
    with pytest.raises(ValueError, match="Nothing tells"):
        text_classifier.fit(corpus.X)


@pytest.mark.parametrize("kind", ["neighbors", "names", "source"])
def test_naming_unavailable_evidence_is_an_error(blobs, kind):
    with pytest.raises(ValueError, match=f"evidence names '{kind}', which needs"):
        HeteroEmbeddingClassifier(evidence=[kind]).fit(blobs.X, blobs.y)


@pytest.mark.parametrize("n_per_class", [0, 2])
def test_each_source_gets_its_own_weight(text_classifier, corpus, n_per_class):
    good = Domain(corpus.source.X, corpus.source.y, name="good")
    bad = shuffled(corpus.source, 0)
    text_classifier.set_params(source=[good, bad], classes=corpus.classes)
    text_classifier.fit(corpus.X, mask_labels(corpus.y, n_per_class, random_state=0))
    weights = text_classifier.evidence_weights_
    assert list(weights) == ["neighbors", "names", "source", "good", "source 1"]
    assert weights["good"] > max(0.4, weights["names"])
    assert weights["source 1"] < 0.05
    assert weights["source"] == weights["good"] + weights["source 1"]


def test_labels_overrule_misleading_names(text_classifier, corpus):
    terms = dict(zip(corpus.classes, np.roll(corpus.classes, 1), strict=True))
    few = mask_labels(corpus.y, 5, random_state=0)
    text_classifier.set_params(source=None)
    trusted = text_classifier.fit(corpus.X, few).evidence_weights_["names"]
    text_classifier.set_params(label_terms=terms).fit(corpus.X, few)
    assert text_classifier.evidence_weights_["names"] < trusted / 2
    assert text_classifier.score(corpus.X_test, corpus.y_test) > 0.9


def test_names_help_without_a_pool(corpus):
    vectorizer = TfidfVectorizer().fit(corpus.X)
    words = vectorizer.get_feature_names_out()
    X, X_test = (
        pd.DataFrame(vectorizer.transform(texts).toarray(), columns=words)
        for texts in (corpus.X[:6], corpus.X_test)
    )
    model = HeteroEmbeddingClassifier(label_embeddings=corpus.vectors, random_state=0)
    helped = model.fit(X, corpus.y[:6]).score(X_test, corpus.y_test)
    alone = (
        model.set_params(evidence=None)
        .fit(X, corpus.y[:6])
        .score(X_test, corpus.y_test)
    )
    assert helped > alone + 0.1


def test_tables_are_linked_by_column_name_whatever_the_units():
    source, data = two_sites(0)
    model = HeteroEmbeddingClassifier(source=source, classes=["benign", "malignant"])
    assert model.fit(data.X).score(data.X_test, data.y_test) > 0.85


@pytest.mark.parametrize("stem", ["x", "truncatedsvd", "", "column_", "PC"])
def test_generated_names_are_no_link(blobs, stem):
    frame = pd.DataFrame(blobs.X, columns=[f"{stem}{i}" for i in range(6)])
    model = HeteroEmbeddingClassifier(source=Domain(frame, blobs.y))
    with pytest.warns(UserWarning, match="no named column in common"):
        model.fit(frame, blobs.few)


def test_columns_given_in_label_space(corpus):
    rng = np.random.default_rng(0)
    y = np.repeat(corpus.classes, 30)
    X = np.array([corpus.vectors[label] for label in y]) + rng.normal(size=(90, 20))
    model = HeteroEmbeddingClassifier(label_embeddings=corpus.vectors, classes=y)
    assert model.set_params(feature_embeddings="identity").fit(X).score(X, y) > 0.95
    with pytest.raises(ValueError, match="19 columns and the label vectors have 20"):
        model.fit(X[:, 1:])
    order = rng.permutation(20)
    model.set_params(feature_embeddings=np.eye(20)[order])
    assert model.fit(X[:, order]).score(X[:, order], y) > 0.95
    with pytest.raises(ValueError, match=r"feature_embeddings has shape \(20, 20\)"):
        model.fit(X[:, 1:])


def test_warns_when_the_vectors_know_no_column(text_classifier, corpus):
    only_labels = {name: corpus.vectors[name] for name in corpus.classes}
    text_classifier.set_params(label_embeddings=only_labels, source=None)
    with pytest.warns(UserWarning, match="covers almost none of the columns"):
        text_classifier.fit(corpus.X, corpus.few)
    assert "names" not in text_classifier.evidence_weights_


def test_a_prediction_does_not_depend_on_the_other_rows(text_classifier, corpus):
    together = text_classifier.fit(corpus.X, corpus.few).predict_proba(
        corpus.X_test[:9]
    )
    alone = [text_classifier.predict_proba([text])[0] for text in corpus.X_test[:9]]
    assert_allclose(alone, together, rtol=1e-6)


def test_labels_outside_the_graphs_sample_count(text_classifier, corpus, monkeypatch):
    monkeypatch.setattr("skhet._constants.MAX_SAMPLE_ROWS", 90)
    outside = np.setdiff1d(np.arange(150), sample_rows(150))
    labels = np.full(150, None)
    labels[outside] = mask_labels(corpus.y[outside], 3, random_state=0)
    for model in (
        text_classifier,
        clone(text_classifier).set_params(evidence="neighbors"),
    ):
        assert model.fit(corpus.X, labels).score(corpus.X_test, corpus.y_test) > 0.85


def test_classes_need_not_be_balanced():
    X, y = make_blobs([400, 40, 20], 10, cluster_std=3, random_state=0)
    model = HeteroEmbeddingClassifier(random_state=0)
    assert model.fit(X, mask_labels(y, 2, random_state=0)).score(X, y) > 0.95


@pytest.mark.parametrize("n_nodes", [8, 600])
def test_neighbour_search_is_exact(n_nodes):
    points = normalize(np.random.default_rng(0).normal(size=(n_nodes + 5, 4)))
    nodes, others = np.split(points.astype(np.float32), [n_nodes])
    search = NearestNeighbors(n_neighbors=7, metric="cosine").fit(nodes)
    for rows in (None, others):
        found, cosines = nearest_nodes(nodes, 7, rows)
        distances, expected = search.kneighbors(rows)
        assert np.array_equal(np.sort(found), np.sort(expected))
        assert_allclose(np.sort(1 - cosines), distances, atol=1e-5)
