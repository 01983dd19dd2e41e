"""The defaults against stock models, on the kinds of data that are hard for them."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skhet import HeteroEmbeddingClassifier
from skhet.model_selection import mask_labels


def classifier(**parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters)


@pytest.fixture(scope="module")
def digits():
    return load_digits(return_X_y=True)


def test_every_label_gives_as_much_as_a_stock_model(digits):
    X, y = digits
    stock = LinearSVC().fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2])
    assert classifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > stock - 0.01


def test_an_unrelated_text_does_not_drown_the_numbers():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X[["flavanoids", "color_intensity", "proline"]]
    words = np.random.default_rng(0).integers(300, size=(len(y), 8))
    noted = X.assign(note=[" ".join(f"w{word}" for word in row) for row in words])
    few = mask_labels(y, 2, random_state=0)
    plain, model = (classifier().fit(table, few) for table in (X, noted))
    assert model.column_kinds_["note"] == "text"
    assert model.score(noted, y) > plain.score(X, y) - 0.02


@pytest.mark.parametrize("n_per_class", [2, 5])
def test_a_class_between_two_others_is_not_masked(n_per_class):
    X, y = load_iris(return_X_y=True)
    stock, scores = make_pipeline(StandardScaler(), LogisticRegression()), []
    for draw in range(8):
        few = mask_labels(y, n_per_class, missing_label=-1, random_state=draw)
        ours = classifier(missing_label=-1).fit(X, few)
        stock.fit(X[few >= 0], y[few >= 0])
        scores.append([model.score(X[few < 0], y[few < 0]) for model in (ours, stock)])
    ours, theirs = np.mean(scores, axis=0)
    assert ours > theirs - 0.01


def test_few_columns_keep_a_narrow_direction():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = 5 * rng.normal(size=(300, 1)) + 0.2 * rng.normal(size=(300, 2))
    X[:, 0] += y
    few = mask_labels(y, 10, missing_label=-1, random_state=0)
    stock = make_pipeline(StandardScaler(), LogisticRegression())
    theirs = stock.fit(X[few >= 0], y[few >= 0]).score(X, y)
    assert classifier(missing_label=-1).fit(X, few).score(X, y) > theirs + 0.2


def test_relu_separates_rings_from_ten_labels():
    X, y = make_circles(900, noise=0.05, factor=0.5, random_state=0)
    few = mask_labels(y[:600], 5, random_state=0)
    relu, linear = (
        classifier(activation=name).fit(X[:600], few).score(X[600:], y[600:])
        for name in ("relu", "identity")
    )
    assert relu > 0.95
    assert linear < 0.75


def test_the_width_of_a_relu_layer_matters_above_the_number_of_classes():
    X, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    narrow, wide = (
        classifier(activation="relu", n_components=n).fit(X, y).score(X, y)
        for n in (3, 64)
    )
    assert wide > narrow + 0.05


def test_the_margin_does_not_merely_rescale_alpha(digits):
    X, y = digits[0][:400], digits[1][:400]
    first, second = (
        classifier(n_components=4, margin=margin, alpha=3 / margin).fit(X, y).predict(X)
        for margin in (0.1, 1)
    )
    assert np.mean(first != second) > 0.02


def test_the_default_width_grows_with_the_classes():
    X, y = make_blobs(700, 20, centers=350, random_state=0)
    model = classifier(max_iter=1, tol=None).fit(X, y)
    assert model.target_weights_.shape[1] == 350


def test_a_rare_class_is_not_lost(digits):
    scores = []
    for digit in range(10):
        is_rare = digits[1] == digit
        kept = ~is_rare | (np.cumsum(is_rare) <= 33)
        X, y = digits[0][kept], is_rare[kept].astype(int)
        labelled = np.arange(len(y)) % 4 == 0
        models = [
            classifier().fit(X, np.where(labelled, y, None)),
            LogisticRegression(max_iter=1000).fit(X[labelled], y[labelled]),
        ]
        scores.append([f1_score(y[~labelled], m.predict(X[~labelled])) for m in models])
    ours, stock = np.mean(scores, axis=0)
    assert ours > stock - 0.02


def test_classes_that_cut_across_the_clusters():
    X, _ = make_blobs(1000, 10, centers=8, random_state=0)
    across = np.random.default_rng(0).normal(size=(1000, 2))
    X, y = np.hstack([X, across]), (across.sum(axis=1) > 0).astype(int)
    scores = []
    for draw in range(5):
        few = mask_labels(y, 15, random_state=draw)
        rows = np.not_equal(few, None)
        stock = make_pipeline(StandardScaler(), LogisticRegression())
        models = classifier().fit(X, few), stock.fit(X[rows], y[rows])
        scores.append([model.score(X, y) for model in models])
    ours, stock = np.mean(scores, axis=0)
    assert ours > stock - 0.04


def test_balanced_weights_reach_the_pseudo_labels():
    def recall(weight, draw):
        X, y = make_blobs([900, 100], centers=[[0, 0], [1, 1]], random_state=draw)
        few = np.where(np.arange(1000) < 60, y, None)
        return recall_score(y, classifier(class_weight=weight).fit(X, few).predict(X))

    plain, balanced = (
        np.mean([recall(weight, draw) for draw in range(8)])
        for weight in (None, "balanced")
    )
    assert balanced > max(0.65, plain + 0.2)


@pytest.mark.parametrize("n_examples", [0, 4, 10])
def test_a_catch_all_class_gets_most_rows_and_a_warning(n_examples):
    rng = np.random.default_rng(0)
    topics = ["oil", *(f"topic{i}" for i in range(9))]
    texts = [
        " ".join([topic, *(f"{topic}word{i}" for i in rng.integers(9, size=5))])
        for topic in topics * 20
    ]
    y = np.full(200, None)
    y[: 10 * n_examples : 10] = "oil"
    with pytest.warns(UserWarning, match=r"catch-all class such as \['not oil'\]"):
        model = classifier(classes=["oil", "not oil"]).fit(texts, y)
    assert model.score(texts, (["oil"] + ["not oil"] * 9) * 20) > 0.9


def test_a_wide_table_gives_a_small_model():
    X, y = make_blobs(200, 50_000, centers=4, random_state=0)
    model = classifier().fit(X, mask_labels(y, 3, random_state=0))
    assert len(pickle.dumps(model)) < 10e6


def test_rows_of_no_class_score_below_ordinary_ones(digits):
    X, y = digits
    known = np.flatnonzero(y < 5)
    model = classifier().fit(
        X[known[::2]], mask_labels(y[known[::2]], 2, random_state=0)
    )
    ordinary, strays = (model.score_samples(X[rows]) for rows in (known[1::2], y >= 5))
    assert np.mean(strays < np.quantile(ordinary, 0.1)) > 0.9


def test_guesses_from_some_of_the_labels_do_not_outvote_them_all(monkeypatch, digits):
    monkeypatch.setattr("skhet._constants.MAX_KERNEL_ROWS", 20)
    X, y = digits
    is_known = np.arange(len(y)) % 3 == 0
    with_pool = classifier().fit(X, np.where(is_known, y, None))
    without = classifier().fit(X[is_known], y[is_known])
    assert with_pool.score(X, y) > without.score(X, y) - 0.01
