import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from skhet import HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import query_curve
from skhet.target import _family

TAGS = np.array(["big", "hot", "red"])
X = np.random.RandomState(0).choice([-3, 3], (150, 3))
X = X + np.random.RandomState(1).normal(0, 0.5, X.shape)
INDICATORS = (X > 0).astype(int)
LISTS = np.fromiter((TAGS[row].tolist() for row in X > 0), dtype=object)

ESTIMATORS = {
    "ours": HeteroEmbeddingClassifier(tol=0.3),
    "logistic": OneVsRestClassifier(LogisticRegression()),
    "forest": RandomForestClassifier(10, max_features=None, random_state=0),
}


@pytest.fixture(params=ESTIMATORS)
def learner(request):
    estimator = ESTIMATORS[request.param]
    return ProactiveLearner(estimator, budget=30, verbose=0, random_state=0)


@pytest.mark.parametrize("strategy", ["coverage", "margin", "feature_entropy"])
def test_lists_and_indicators_teach_alike(strategy, learner):
    learner.set_params(query_strategy=strategy, classes=TAGS)
    predicted = learner.fit(X).run(LISTS.__getitem__).predict(X)
    assert (predicted == INDICATORS).mean() > 0.95
    assert learner.predict_proba(X).shape == (150, 3)
    assert learner.score(X, LISTS) == (predicted == INDICATORS).all(axis=1).mean()
    simulated = clone(learner).set_params(simulate=True).fit(X, INDICATORS)
    assert_array_equal(simulated.queried_indices_, learner.queried_indices_)


def test_from_no_tag_to_a_late_one(learner):
    learner.fit(X).label([0], [[]]).label(1, ["red", "big"]).label(2, ["hot"])
    learner.label([3, 4], [None, ["big"]]).unlabel(4)
    assert learner.labels_[:5].tolist() == [[], ["big", "red"], ["hot"], None, None]
    assert learner.classes_.tolist() == TAGS.tolist()
    assert learner.y_training.tolist() == [[0, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert learner.add_class("wet").predict(X).shape == (150, 4)


def test_they_survive_in_a_journal_and_a_file(learner, tmp_path):
    learner.set_params(journal=tmp_path / "a.db").fit(X).run(LISTS.__getitem__)
    for again in (clone(learner).fit(X), pickle.loads(pickle.dumps(learner))):
        assert again.labels_.tolist() == learner.labels_.tolist()
        assert_array_equal(again.predict_proba(X), learner.predict_proba(X))


def test_audit_stopping_and_suspects(learner):
    learner.fit(X).label(range(8), LISTS[:8])
    assert not learner.should_stop()
    assert learner.label(range(8, 90), LISTS[8:90]).should_stop()
    indices, _ = learner.audit(20)
    learner.label(indices, LISTS[indices]).label(
        indices[:1], [{*TAGS} - {*LISTS[indices[0]]}]
    )
    assert learner.estimate_accuracy().estimate == 0.95
    learner.label([7], [{*LISTS[7]} ^ {"hot"}])
    indices, suggested = learner.suspects(1)
    assert (indices.tolist(), suggested.tolist()) == ([7], [LISTS[7]])


def test_query_curve(learner):
    curve = query_curve(learner, X, LISTS, cv=2, scoring="f1_micro")
    assert curve["n_labels"].tolist() == [10, 20, 30]
    assert curve["mean_test_score"][-1] > 0.95


def test_a_classifier_of_single_labels_is_named():
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        ProactiveLearner(LogisticRegression()).fit(X, LISTS)


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=list(ESTIMATORS))
def test_a_frozen_classifier_of_tags(estimator):
    fitted = clone(estimator)
    fitted.fit(X[:40], INDICATORS[:40])
    learner = ProactiveLearner(FrozenEstimator(fitted), "margin").fit(X)
    assert_array_equal(learner.predict(X), fitted.predict(X))
    assert len(learner.label([0, 1], INDICATORS[:2]).query()[0]) == 10


def test_names_give_tags_before_any_answer():
    texts = [" ".join([*tags, f"row{i}"]) for i, tags in enumerate(LISTS)]
    learner = ProactiveLearner(HeteroEmbeddingClassifier(classes=TAGS[::-1]))
    predicted = learner.fit(texts, np.full((150, 3), np.nan)).predict(texts)
    assert (predicted[:, ::-1] <= INDICATORS).all() and predicted.any(axis=0).all()


def test_tags_after_a_single_label_name_the_cure(learner):
    learner.fit(X).label(0, ["big"])
    with pytest.raises(ValueError, match=r"unlabel the rows .* label\(\[0\], "):
        learner.label(1, ["big", "hot"])
    learner.unlabel(0).label([0], [["big"]]).label(1, ["big", "hot"])
    assert learner.labels_[:2].tolist() == [["big"], ["big", "hot"]]


def test_coverage_prefers_a_row_with_several_doubtful_tags():
    proba = np.array([[0.4, 0.6, 0.4], [0.5, 1.0, 0.0], [1.0, 0.0, 0.0]])
    several, one, none = _family.TAGS.uncertainty(proba)
    assert several > one > none > 0


def test_a_tag_that_never_varies_is_as_all_rows_have_it():
    learner = ProactiveLearner(OneVsRestClassifier(LinearSVC()))
    y = np.column_stack([INDICATORS, np.ones(150, int), np.zeros(150, int)])
    assert_array_equal(learner.fit(X, y).predict(X), y)
    assert_array_equal(learner.decision_function(X) > 0, y)
    assert_array_equal(learner.fit(X[:99], y[:99]).suggestions(range(99)) > 0.5, y[:99])


@pytest.fixture
def rare_tags():
    """A learner of noisy, rare tags, whose classifier's threshold is far from 0.5."""
    random = np.random.RandomState(0)
    rows = random.normal(size=(400, 6))
    has = rows[:, [0, 0, 1]] + random.normal(size=(400, 3)) > 1.5
    y = np.where(np.arange(400)[:, None] < 150, has, -1)
    learner = ProactiveLearner(classes=TAGS, random_state=0).fit(rows, y)
    chances = learner.predict_proba(rows)
    assert ((chances > 0.5) != learner.predict(rows)).any(axis=1).mean() > 0.1
    return learner, rows


def test_the_results_follow_the_classifiers_threshold(rare_tags):
    learner, rows = rare_tags
    predicted = [TAGS[row > 0].tolist() for row in learner.predict(rows)]
    assert learner.results()["label"].tolist()[150:] == predicted[150:]
    indices, _ = learner.audit(40)
    learner.label(indices, [set(predicted[row]) for row in indices])
    assert learner.estimate_accuracy().estimate == 1


def test_the_margin_is_measured_from_the_threshold(rare_tags):
    learner, rows = rare_tags
    [row], _ = learner.set_params(query_strategy="margin").query(n_instances=1)
    distances = abs(learner.predict_proba(rows)[row] - learner.estimator_.threshold_)
    assert distances.min() < 0.01


def test_enter_accepts_the_predicted_tags(rare_tags, monkeypatch):
    learner, rows = rare_tags
    predicted = learner.predict(rows)
    monkeypatch.setattr("builtins.input", lambda prompt: "")
    learner.set_params(query_strategy="random", budget=120, batch_size=120).annotate()
    tagged = [row for row in learner.queried_indices_ if predicted[row].any()]
    assert (predicted[tagged].sum(axis=1) > 1).any()
    for row in tagged:
        assert learner.labels_[row] == TAGS[predicted[row] > 0].tolist()


def test_the_first_rows_for_tags_are_chosen_without_the_models_doubt(monkeypatch):
    asked = []

    def uncertainty(family, proba):
        asked.append(len(proba))
        return np.ones(len(proba))

    monkeypatch.setattr("skhet.target._bernoulli.Bernoulli.uncertainty", uncertainty)
    texts = [" ".join([*tags, f"thing {row}"]) for row, tags in enumerate(LISTS)]
    classifier = HeteroEmbeddingClassifier(multilabel=True)
    learner = ProactiveLearner(classifier, classes=TAGS, random_state=0).fit(texts)
    assert learner.predict(texts).any()
    rows, _ = learner.query()
    assert not asked
    learner.label(rows, LISTS[rows]).query()
    assert asked
