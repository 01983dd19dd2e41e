import pickle
from collections import Counter

import numpy as np
import pytest
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import make_blobs
from sklearn.decomposition import TruncatedSVD
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import LabeledKFold
from skhet.preparation import _views


def test_it_is_modals_learner_and_a_scikit_learn_estimator():
    learner = ProactiveLearner(LogisticRegression())
    assert isinstance(learner, ActiveLearner)
    results = check_estimator(learner, on_skip=None)
    assert Counter(result["status"] for result in results)["passed"] > 40


@pytest.mark.parametrize("strategy", ["coverage", "margin", "feature_entropy"])
@pytest.mark.parametrize(
    "estimator",
    [
        LinearSVC(),
        OutputCodeClassifier(LinearSVC(), code_size=4),
        LabelSpreading(kernel="knn"),
        make_pipeline(StandardScaler(), "passthrough", LogisticRegression()),
        make_pipeline(
            StandardScaler(), HeteroEmbeddingClassifier(warm_start=True, tol=0.3)
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_learns(estimator, strategy, blobs):
    learner = ProactiveLearner(estimator, strategy, budget=40, random_state=0)
    assert learner.set_params(simulate=True).fit(*blobs).score(*blobs) > 0.85
    assert not hasattr(estimator, "classes_")
    for method in ("predict_proba", "decision_function"):
        assert hasattr(learner, method) == hasattr(estimator, method)


def test_queries_go_on_while_there_are_fewer_labels_than_neighbours(blobs):
    learner = ProactiveLearner(KNeighborsClassifier(), budget=8, batch_size=2)
    assert len(learner.set_params(simulate=True).fit(*blobs).y_training) == 8


def test_neighbour_evidence_lets_the_pool_run_out(blobs):
    X, y = blobs[0][::9], blobs[1][::9]
    learner = ProactiveLearner(HeteroEmbeddingClassifier(evidence="neighbors"))
    assert learner.fit(X).label(range(10), y).score(*blobs) > 0.8
    with pytest.raises(ValueError, match="needs unlabelled rows"):
        learner.fit(X, y)


def test_a_supervised_pipeline_sees_only_the_labelled_rows(texts, few):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    learner = ProactiveLearner(pipeline).fit(texts, few)
    expected = clone(pipeline).fit(texts[::15], few[::15])
    assert_array_equal(learner.predict_proba(texts), expected.predict_proba(texts))
    assert_array_equal(
        learner.transform_without_estimating(texts).toarray(),
        expected[0].transform(texts).toarray(),
    )


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_an_embedding_classifier_sees_the_pool_too(in_pipeline, texts, few):
    estimator = HeteroEmbeddingClassifier(vectorizer=TfidfVectorizer(), random_state=0)
    if in_pipeline:
        estimator.set_params(vectorizer=None)
        svd = TruncatedSVD(5, random_state=0)
        estimator = make_pipeline(TfidfVectorizer(), svd, estimator)
    learner = ProactiveLearner(estimator).fit(texts, few).label(1, "art")
    expected = clone(estimator).fit(texts, learner.labels_).predict_proba(texts)
    assert_allclose(learner.predict_proba(texts), expected)


class LabelCounter(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.n_labels_ = sum(label is not None for label in y)
        return self

    def transform(self, X):
        return X


def test_a_step_that_reads_labels_is_refitted(blobs, few):
    pipeline = make_pipeline(LabelCounter(), HeteroEmbeddingClassifier())
    learner = ProactiveLearner(pipeline, "projection_entropy").fit(blobs[0], few)
    learner.label(learner.query(n_instances=2)[0], ["art", "art"])
    assert learner.estimator_[0].n_labels_ == 8


def test_coverage_makes_its_own_features_where_it_must(blobs, few, texts, mixed_table):
    X, y = blobs
    trees = HistGradientBoostingClassifier(max_iter=2)
    words = make_pipeline(TfidfVectorizer(), SelectKBest(k=5), LogisticRegression())
    for estimator, rows in [
        (trees, np.where(np.eye(90, 5), np.nan, X)),
        (trees, mixed_table[["height", "width", "count", "colour"]]),
        (words, texts),
        (OneVsRestClassifier(words), texts),
    ]:
        learner = ProactiveLearner(estimator, random_state=0).fit(rows)
        assert len(set(y[learner.query(n_instances=8)[0]])) == 3
        assert len(learner.fit(rows, few).query()[0]) == 10


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_scores_cover_the_classes_not_yet_learnt(n_classes, blobs, few):
    few[30 * n_classes :] = None
    classes = ["a", "art", "finance", "sport"]
    learner = ProactiveLearner(LogisticRegression(), classes=classes).fit(blobs[0], few)
    for scores in learner.predict_proba(blobs[0]), learner.decision_function(blobs[0]):
        assert scores.shape == (90, 4)
        best = learner.classes_[scores.argmax(axis=1)]
        assert_array_equal(best, learner.predict(blobs[0]))


def test_new_parameters_apply_from_the_next_round(blobs, few):
    learner = ProactiveLearner(LogisticRegression()).fit(blobs[0], few)
    learner.set_params(estimator__max_iter=50)
    assert learner.label(1, "art").estimator_.max_iter == 50
    learner.set_params(estimator=None, query_strategy="projection_entropy")
    learner.label(learner.query(n_instances=1)[0], ["art"])
    assert isinstance(learner.estimator_, HeteroEmbeddingClassifier)


def test_the_classifiers_own_set_params_applies_at_the_next_refit(texts, few):
    pipeline = make_pipeline(TfidfVectorizer(), HeteroEmbeddingClassifier())
    learner = ProactiveLearner(pipeline).fit(texts, few)
    pipeline[0].set_params(max_features=9)
    pipeline[1].set_params(margin=0.7, lsa_components=4, random_state=0)
    fitted = learner.label(1, "art").estimator_
    assert len(fitted[0].vocabulary_) == 9 and fitted[1].margin == 0.7
    expected = clone(pipeline).fit(texts, learner.labels_)
    assert_allclose(learner.predict_proba(texts), expected.predict_proba(texts))


@pytest.mark.parametrize("cv", [2, LabeledKFold(2, random_state=0)])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_search_gets_the_pool(cv, as_numbers, blobs, few):
    X, y = blobs
    if as_numbers:
        y = np.arange(90) // 30
        few = np.where(np.arange(90) % 15 == 0, y, None)
    classifier = HeteroEmbeddingClassifier(tol=0.3, random_state=0)
    search = GridSearchCV(classifier, {"margin": [0.3]}, cv=cv, scoring="f1_macro")
    learner = ProactiveLearner(search).fit(X, few)
    expected = classifier.set_params(margin=0.3).fit(X, few)
    assert_allclose(learner.predict_proba(X), expected.predict_proba(X))
    assert learner.estimator_.best_score_ > 0.5
    # One label a class is too few to search with, but not to predict.
    assert learner.fit(X).label([0, 30, 60], y[::30]).score(X, y) > 0.6


class RowCounter(HeteroEmbeddingClassifier):
    def fit(self, X, y=None):
        self.n_rows_ = len(X)
        return super().fit(X, y)


def test_a_subclass_has_its_own_fit_called(blobs, few):
    learner = ProactiveLearner(RowCounter()).fit(blobs[0][:70], few[:70])
    assert learner.add_pool(blobs[0][70:]).estimator_.n_rows_ == 90


@pytest.fixture
def calls(monkeypatch):
    """How often each costly step has run."""
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            counts[name] += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    count(TfidfVectorizer, "fit_transform")
    count(TfidfVectorizer, "transform")
    count(_views, "neighbor_links")
    return counts


@pytest.mark.parametrize(
    "strategy",
    ["coverage", "density_overlap", "projection_entropy", "feature_entropy", "margin"],
)
def test_a_round_repeats_no_label_free_work(strategy, calls, texts, blobs, few):
    y, source = blobs[1], Domain(texts[::2], blobs[1][::2])
    classifier = HeteroEmbeddingClassifier(
        vectorizer=TfidfVectorizer(), source=source, tol=0.3
    )
    learner = ProactiveLearner(classifier, strategy, budget=20, verbose=0)
    learner.fit(texts, few).run(y.__getitem__)
    # One fit for each domain, and one transform that reads the names of the classes.
    assert calls == {"fit_transform": 2, "transform": 1, "neighbor_links": 1}
    learner.add_pool(texts[:3])
    assert calls == {"fit_transform": 3, "transform": 2, "neighbor_links": 2}


def test_a_round_does_not_refit_a_pipelines_label_free_steps(calls, texts, blobs):
    pipeline = make_pipeline(TfidfVectorizer(), HeteroEmbeddingClassifier(tol=0.3))
    ProactiveLearner(pipeline, simulate=True, budget=30).fit(texts, blobs[1])
    assert calls == {"fit_transform": 1, "neighbor_links": 1}


def test_a_few_added_rows_do_not_refit_the_features(
    calls, texts, blobs, few, text_classifier, monkeypatch
):
    monkeypatch.setattr("skhet.active._pool_features._MIN_ROWS_TO_KEEP", 50)
    learner = ProactiveLearner(text_classifier).fit(texts[:85], few[:85])
    learner.add_pool(texts[85:86]).add_pool(texts[86:]).label(89, "chess")
    assert {85, 88} < set(learner.query(n_instances=90)[0])
    assert calls["fit_transform"] == 1
    assert learner.predict(texts[89:]) == "chess"
    loaded = pickle.loads(pickle.dumps(learner))
    assert_allclose(
        *(each.label(88, "sport").predict_proba(texts) for each in (loaded, learner)),
        atol=1e-4,
    )


def test_nor_a_pipelines_steps(calls, texts, few, monkeypatch):
    monkeypatch.setattr("skhet.active._pool_features._MIN_ROWS_TO_KEEP", 50)
    pipeline = make_pipeline(TfidfVectorizer(), HeteroEmbeddingClassifier(tol=0.3))
    learner = ProactiveLearner(pipeline).fit(texts[:85], few[:85]).add_pool(texts[85:])
    loaded = pickle.loads(pickle.dumps(learner))
    expected = learner.label(88, "sport").predict_proba(texts)
    assert calls["fit_transform"] == 1
    assert_allclose(loaded.label(88, "sport").predict_proba(texts), expected, atol=1e-4)


def test_coverage_flattens_images(blobs):
    X = blobs[0]
    learner = ProactiveLearner(DummyClassifier(), random_state=0)
    flat, images = X[:, :4], X[:, :4].reshape(90, 2, 2)
    held, outside = learner.fit(flat).query()[0], learner.query(flat[:9] + 1, 3)[0]
    assert_array_equal(learner.fit(images).query()[0], held)
    assert_array_equal(learner.query(images[:9] + 1, 3)[0], outside)


def test_a_frozen_classifier_is_asked_from_the_start(blobs):
    X, y = blobs
    fitted = LogisticRegression().fit(X[::9], y[::9])
    learner = ProactiveLearner(FrozenEstimator(fitted), "margin").fit(X)
    margins = np.diff(np.sort(fitted.predict_proba(X))[:, -2:]).ravel()
    assert_array_equal(learner.query()[0], margins.argsort()[:10])
    assert_array_equal(learner.label(0, "sport").predict(X), fitted.predict(X))


def test_pandas_output_changes_no_query(mixed_table, few):
    table = mixed_table[["height", "width", "count", "colour"]]
    trees = HistGradientBoostingClassifier(max_iter=2)
    learner = ProactiveLearner(trees, random_state=0)
    expected = learner.fit(table, few).query()[0]
    with config_context(transform_output="pandas"):
        assert_array_equal(learner.fit(table, few).query()[0], expected)
        assert len(learner.query(table[1:15], 3)[0]) == 3


def test_one_against_one_gives_a_score_a_class():
    X, y = make_blobs(40, centers=4, random_state=0)
    learner = ProactiveLearner(SVC(decision_function_shape="ovo")).fit(X, y)
    assert_allclose(learner.decision_function(X), SVC().fit(X, y).decision_function(X))


def test_label_spreading_has_no_opinion_of_a_far_row(blobs, few):
    learner = ProactiveLearner(LabelSpreading(gamma=0.1), "margin").fit(blobs[0], few)
    rows = np.vstack([blobs[0][1:4], np.full(5, 1e4)])
    assert_allclose(learner.predict_proba(rows)[-1], 1 / 3)
    assert learner.query(rows)[0].tolist() == [3]


class CountingEncoder:
    def __init__(self):
        self.counts = Counter()

    def encode(self, texts, **options):
        self.counts.update(texts)
        return HashingVectorizer(n_features=32).transform(texts).toarray()


@pytest.mark.parametrize("as_table", [False, True])
def test_raw_rows_go_in_and_each_text_is_encoded_once(
    as_table, texts, blobs, mixed_table
):
    X, y = mixed_table.assign(text=texts) if as_table else texts, blobs[1]
    encoder = CountingEncoder()
    classifier = HeteroEmbeddingClassifier(encoder=encoder, tol=0.3)
    learner = ProactiveLearner(classifier, budget=23, verbose=0, random_state=0)
    learner.fit(X[:80]).label([0, 30, 60], y[::30]).add_pool(X[80:]).suspects(1)
    learner.run(y.__getitem__)
    audited, _ = learner.audit(10)
    assert learner.label(audited, y[audited]).estimate_accuracy().estimate > 0.8
    assert learner.score(X, y) > 0.9
    assert {encoder.counts[text] for text in texts} == {1}
