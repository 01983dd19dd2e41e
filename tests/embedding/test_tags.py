"""Several tags a row."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import Bunch

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.inspection import explain
from skhet.model_selection import LabeledKFold
from skhet.plotting import ProjectionDisplay

# Not sorted, as the columns must follow `classes`.
WORDS = {
    "refund": ["refund", "money", "repay", "owed", "credit", "return"],
    "card": ["card", "visa", "chip", "plastic", "swipe", "wallet"],
    "travel": ["travel", "abroad", "flight", "hotel", "trip", "border"],
    "login": ["login", "password", "locked", "screen", "code", "reset"],
}
TAGS = list(WORDS)


def tickets(n_rows, seed):
    rng = np.random.RandomState(seed)
    Y = (rng.uniform(size=(n_rows, 4)) < [0.4, 0.3, 0.25, 0.2]).astype(int)
    lists = [[tag for tag, has in zip(TAGS, row, strict=True) if has] for row in Y]
    filler = ["".join(rng.choice(list("jqxz"), 3)) for _ in range(30)]
    texts = [
        " ".join(
            [*rng.choice(filler, 4), *(w for t in own for w in rng.choice(WORDS[t], 3))]
        )
        for own in lists
    ]
    return Bunch(X=texts, Y=Y, lists=lists)


TRAIN, TEST = tickets(240, 0), tickets(200, 1)


def first(n_labels):
    return TRAIN.lists[:n_labels] + [None] * (240 - n_labels)


def classifier(**parameters):
    return HeteroEmbeddingClassifier(classes=TAGS, random_state=0, **parameters)


def f1(model, average="micro"):
    return f1_score(TEST.Y, model.predict(TEST.X), average=average)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(TRAIN.X, first(20))


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # 1.6 lacks its successor
def test_it_beats_one_against_the_rest(fitted):
    words = TfidfVectorizer().fit(TRAIN.X)
    stock = OneVsRestClassifier(LogisticRegression(C=10, class_weight="balanced"))
    stock.fit(words.transform(TRAIN.X[:20]), TRAIN.Y[:20])
    baseline = f1_score(TEST.Y, stock.predict(words.transform(TEST.X)), average="micro")
    assert f1(fitted) > max(baseline, 0.9)


def test_the_outputs_agree(fitted):
    predicted, proba = fitted.predict(TEST.X), fitted.predict_proba(TEST.X)
    assert fitted.classes_.tolist() == TAGS
    assert_array_equal(predicted, proba > fitted.threshold_)
    assert_array_equal(predicted, fitted.decision_function(TEST.X) > 0)
    assert_array_equal(
        predicted, fitted.transform(TEST.X) @ fitted.label_vectors_.T > 0
    )
    assert np.mean((proba - TEST.Y) ** 2) < 0.05
    exact = (predicted == TEST.Y).all(axis=1)
    assert fitted.score(TEST.X, TEST.lists) == pytest.approx(exact.mean())


def noisy_tags(cut):
    """Rows that say little of their tags, so that the threshold lies far below 0.5."""
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 8))
    return X, (X[:, :4] + 2 * random.normal(size=(900, 4)) > cut).astype(int)


@pytest.mark.parametrize("cut", [1.5, 2.5])
@pytest.mark.parametrize("n_labels", [100, 300, 900])
def test_the_threshold_suits_f1_and_the_probabilities_stay_true(cut, n_labels):
    X, Y = noisy_tags(cut)
    y = np.where(np.arange(900)[:, None] < n_labels, Y, -1)
    model = HeteroEmbeddingClassifier(random_state=0)
    labels = model.fit_predict(X, y)
    proba = model.predict_proba(X)
    predicted = model.predict(X)
    assert proba.mean() == pytest.approx(Y[:n_labels].mean(), abs=0.02)
    assert model.threshold_ < 0.4
    assert_array_equal(predicted, proba > model.threshold_)
    assert_array_equal(labels, np.where(y < 0, predicted, Y))
    at_a_half = f1_score(Y, proba > 0.5, average="micro")
    assert f1_score(Y, predicted, average="micro") > at_a_half
    assert pickle.loads(pickle.dumps(model)).threshold_ == model.threshold_


def test_only_tags_with_evidence_move_the_threshold():
    X, Y = noisy_tags(2.5)
    published = HeteroEmbeddingClassifier(evidence=None, random_state=0)
    assert published.fit(X[:100], Y[:100]).threshold_ == 0.5
    assert HeteroEmbeddingClassifier().fit(X[:100], Y[:100, 0]).threshold_ is None


def test_a_matrix_gives_the_same_model_as_lists(fitted):
    matrix = np.where(np.arange(240)[:, None] < 20, TRAIN.Y, -1)
    model = classifier().fit(TRAIN.X, matrix)
    assert_allclose(model.predict_proba(TEST.X), fitted.predict_proba(TEST.X))


def test_two_tags_do_not_exclude_each_other():
    model = HeteroEmbeddingClassifier(classes=TAGS[:2], random_state=0)
    model.fit(TRAIN.X, np.full((240, 2), -1))
    texts = ["refund money card visa", "refund money jjj", "qqq xxx"]
    assert model.predict(texts).tolist() == [[1, 1], [1, 0], [0, 0]]
    assert model.decision_function(texts).shape == (3, 2)


def test_a_tag_with_no_example_is_found_by_its_name():
    y = [None if own is None or "login" in own else own for own in first(30)]
    found = classifier().fit(TRAIN.X, y).predict(TEST.X)[:, 3] == 1
    assert found[["login" in text for text in TEST.X]].all() and TEST.Y[found, 3].all()
    with pytest.warns(UserWarning, match=r"no labelled row: \['login'\]"):
        assert f1(classifier(evidence="neighbors").fit(TRAIN.X, y), None)[3] == 0


def test_a_name_finds_its_tag_without_a_pool():
    rows = np.flatnonzero(TRAIN.Y[:, 3] == 0)
    texts = [TRAIN.X[row] for row in rows]
    # The vocabulary comes from the rows, so they must have the word in some other use.
    texts[0] += " login"
    texts[1] += " login"
    model = classifier().fit(texts, TRAIN.Y[rows])
    assert model.predict(["login", "card visa"]).tolist() == [
        [0, 0, 0, 1],
        [0, 1, 0, 0],
    ]


@pytest.mark.filterwarnings("ignore:The names of these classes")
def test_the_pool_helps():
    alone = classifier().fit(TRAIN.X[:10], TRAIN.Y[:10])
    assert f1(classifier().fit(TRAIN.X, first(10))) > f1(alone) + 0.03


@pytest.mark.parametrize("has_tags", [False, True])
def test_a_source_finds_the_tags_with_no_label(has_tags):
    other = tickets(300, 2)
    rows = [i for i, own in enumerate(other.lists) if has_tags or len(own) == 1]
    labels = [other.lists[i] if has_tags else other.lists[i][0] for i in rows]
    source = Domain([other.X[i] for i in rows], labels)
    model = classifier(source=source, evidence="source")
    assert f1(model.fit(TRAIN.X, np.full((240, 4), -1))) > 0.75
    assert f1(model.fit(TRAIN.X, first(20))) > 0.9
    assert model.evidence_weights_["source"] > 0.1
    if has_tags:
        in_order = [TAGS.index(tag) for tag in model.source_classes_[0]]
        assert np.mean(model.predict_source(TEST.X) == TEST.Y[:, in_order]) > 0.9


def test_an_encoder_finds_what_the_words_cannot():
    class Synonyms:
        def encode(self, texts, **options):
            counts = [
                [
                    sum(w in [*own, tag[::-1]] for w in text.split())
                    for tag, own in pairs
                ]
                for text in texts
            ]
            return np.column_stack([counts, np.full(len(texts), 0.2)])

    pairs, terms = WORDS.items(), {tag: tag[::-1] for tag in TAGS}
    model = classifier(encoder=Synonyms(), label_terms=terms)
    assert f1(model.fit(TRAIN.X, np.full((240, 4), -1))) > 0.75


@pytest.mark.parametrize(
    "parameters",
    [
        {"evidence": None, "fit_intercept": False},
        {"evidence": None},
        {"activation": "relu", "n_components": 32},
        {"n_components": None},
    ],
    ids=str,
)
def test_every_architecture_learns_tags(parameters):
    assert f1(classifier(**parameters).fit(TRAIN.X, TRAIN.lists)) > 0.85


def test_rows_with_no_tag_or_several_teach_the_network():
    rows = np.flatnonzero(TRAIN.Y.sum(axis=1) != 1)
    model = classifier(evidence=None).fit([TRAIN.X[i] for i in rows], TRAIN.Y[rows])
    assert f1(model) > 0.85


def test_a_warm_start_may_follow_a_fit_on_classes():
    model = classifier(warm_start=True).fit(TRAIN.X, np.resize(TAGS, 240))
    assert f1(model.fit(TRAIN.X, TRAIN.lists)) > 0.85


def test_numbers_with_every_row_labelled_match_logistic_regression():
    X, Y = make_multilabel_classification(600, n_classes=5, random_state=0)
    stock = OneVsRestClassifier(LogisticRegression(max_iter=500))
    ours = HeteroEmbeddingClassifier(random_state=0)
    scores = [
        f1_score(Y[300:], model.fit(X[:300], y).predict(X[300:]), average="micro")
        for model, y in [(stock, Y[:300]), (ours, sparse.csr_matrix(Y[:300]))]
    ]
    assert scores[1] > scores[0] - 0.02


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "y",
    [[[]] * 3, [["card"], ["card", "login"], ["card"]], [TAGS], [TAGS, []]],
    ids=str,
)
def test_tags_that_no_row_or_every_row_has(y):
    for n_rows in (3, 240):
        labels = (y + [None] * n_rows)[:n_rows]
        proba = classifier().fit(TRAIN.X[:n_rows], labels).predict_proba(TEST.X)
        assert proba.shape == (200, 4) and np.isfinite(proba).all()


@pytest.mark.parametrize(
    "parameters", [{"head": "softmax"}, {"class_weight": "balanced"}], ids=str
)
def test_what_cannot_apply_says_so(parameters):
    with pytest.raises(ValueError, match="cannot apply to tags"):
        classifier(**parameters).fit(TRAIN.X, first(20))


def test_the_map_of_classes_says_that_it_cannot_apply(fitted):
    with pytest.raises(ValueError, match="cannot apply to tags"):
        ProjectionDisplay.from_estimator(fitted, TRAIN.X)


def test_vectors_that_tie_tags_together_are_reported():
    vectors = dict(zip(TAGS, np.eye(4), strict=True))
    model = classifier(label_embeddings=vectors, label_terms={"login": "card refund"})
    with pytest.warns(UserWarning, match="4 tags span only 3 dimensions"):
        model.fit(TRAIN.X, TRAIN.lists)


def test_one_tag_is_enough_but_none_is_not():
    y = [["card"] * ("card" in own) for own in TRAIN.lists[:30]] + [None] * 210
    model = HeteroEmbeddingClassifier(random_state=0)
    words = TfidfVectorizer().fit(TRAIN.X).transform
    stock = LogisticRegression(class_weight="balanced")
    theirs = stock.fit(words(TRAIN.X[:30]), TRAIN.Y[:30, 1]).predict(words(TEST.X))
    ours = model.fit(TRAIN.X, y).predict(TEST.X)
    assert f1_score(TEST.Y[:, 1], ours) >= f1_score(TEST.Y[:, 1], theirs) > 0.5
    with pytest.raises(ValueError, match="No row of y has a tag"):
        model.fit(TRAIN.X, [[], None] * 120)


def test_y_must_be_as_long_as_x():
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        classifier().fit(TRAIN.X, TRAIN.lists[:20])


def test_a_search_scores_by_f1():
    matrix = np.where(np.arange(240)[:, None] < 30, TRAIN.Y, -1)
    search = GridSearchCV(
        classifier(),
        {"n_components": [1, 8]},
        scoring="f1_micro",
        cv=LabeledKFold(2, random_state=0),
        error_score="raise",
    ).fit(TRAIN.X, matrix)
    assert search.best_params_ == {"n_components": 8} and search.best_score_ > 0.85


def test_it_is_saved():
    fitted = classifier(source=Domain(TEST.X, TEST.lists)).fit(TRAIN.X, first(20))
    data = skops.io.dumps(fitted)
    for loaded in (
        pickle.loads(pickle.dumps(fitted)),
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)),
    ):
        assert_array_equal(loaded.predict(TEST.X), fitted.predict(TEST.X))
        assert_array_equal(loaded.predict_source(TEST.X), fitted.predict_source(TEST.X))


def test_each_tag_is_explained_by_its_own_word(fitted):
    table = explain(fitted, ["my visa and chip failed at the hotel"], n_features=1)
    assert sorted(table["label"]) == ["card", "travel"]
    assert all(row.feature in WORDS[row.label] for row in table.itertuples())


def test_the_learner_asks_for_tags():
    learner = ProactiveLearner(classifier(), budget=20, simulate=True, random_state=0)
    assert f1(learner.fit(TRAIN.X, TRAIN.lists)) > 0.9
