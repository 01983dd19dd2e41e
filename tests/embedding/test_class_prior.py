"""`class_prior`: the classes' sizes, where the labels are no fair sample of them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.embedding._class_sizes import matching_shifts
from skhet.model_selection import LabeledKFold, mask_labels
from skhet.target._family import ONE_CLASS, TAGS

NAMES = np.array(["fine", "fraud", "typo"])


def blobs(sizes, distance=1.5, seed=0):
    random = np.random.RandomState(seed)
    codes = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = random.normal(size=(len(codes), 4)) + distance * np.eye(4)[codes]
    return X, NAMES[codes]


X, Y = blobs([270, 30])
FEW = mask_labels(Y, 8, random_state=0)
X3, Y3 = blobs([210, 60, 30])
FEW3 = mask_labels(Y3, 8, random_state=0)
SOURCE = Domain(*blobs([100, 100], seed=1), feature_names=list("abcd"))


def model(class_prior=None, **parameters):
    return HeteroEmbeddingClassifier(
        class_prior=class_prior, n_components=16, random_state=0, **parameters
    )


def mean_proba(classifier, rows=X):
    return classifier.predict_proba(rows).mean(axis=0)


def log_odds(classifier, rows=X, first=0, second=1):
    proba = classifier.predict_proba(rows).astype(float)
    return np.log(proba[:, second] / proba[:, first])


@pytest.mark.filterwarnings("ignore:The target has no named column")
@pytest.mark.parametrize(
    "parameters",
    [{}, {"evidence": None}, {"head": "softmax"}, {"source": SOURCE}],
    ids=["defaults", "published", "softmax", "source"],
)
def test_every_output_follows_the_prior(parameters):
    plain = model(**parameters).fit(X, FEW)
    told = model({"fraud": 0.1}, **parameters)
    of_pool = told.fit_predict(X, FEW)
    assert mean_proba(plain)[1] > 0.25
    assert mean_proba(told)[1] == pytest.approx(0.1, abs=0.025)
    assert told.score(X, Y) > plain.score(X, Y) + 0.05
    is_fraud = told.predict(X) == "fraud"
    assert np.array_equal(is_fraud, told.predict_proba(X)[:, 1] > 0.5)
    assert np.array_equal(is_fraud, told.decision_function(X) > 0)
    is_pool = np.equal(FEW, None)
    assert np.array_equal(is_fraud[is_pool], of_pool[is_pool] == "fraud")


def test_with_no_label():
    rows = pd.DataFrame(X, columns=list("abcd"))
    told = model({"fraud": 0.1}, source=SOURCE, classes=NAMES[:2]).fit(rows)
    assert mean_proba(told, rows)[1] == pytest.approx(0.1, abs=0.025)
    assert told.score(rows, Y) > 0.9


def test_with_no_pool_it_is_bayes_rule():
    rows, y = blobs([40, 40])
    told = model({"fraud": 0.1}).fit(rows, y)
    shifts = log_odds(told) - log_odds(model().fit(rows, y))
    np.testing.assert_allclose(shifts, np.log(1 / 9), atol=1e-3)


def test_a_rough_prior_does_not_overrule_clear_rows():
    rows, y = blobs([180, 120], distance=6)
    told = model({"fraud": 0.3}).fit(rows, mask_labels(y, 8, random_state=0))
    assert told.score(rows, y) > 0.98


def test_weak_evidence_does_not_lose_to_the_commonest_class():
    rows, y = blobs([225, 75], distance=0)
    told = model({"fraud": 0.25}).fit(rows, mask_labels(y, 8, random_state=0))
    assert told.score(*blobs([750, 250], distance=0, seed=1)) > 0.72


def test_a_pool_that_lost_a_class_to_the_labels_is_not_refilled():
    rows, y = blobs([150, 150], distance=3)
    labels = y.astype(object)
    labels[np.flatnonzero(y == "fine")[:60]] = None
    assert model({"fraud": 0.5}).fit(rows, labels).score(rows, y) > 0.95


def test_classes_left_out_share_the_rest_and_keep_their_order():
    told = model({"fine": 0.7}).fit(X3, FEW3)
    assert mean_proba(told, X3)[0] == pytest.approx(0.7, abs=0.04)
    plain = model().fit(X3, FEW3)
    assert np.array_equal(log_odds(told, X3, 1, 2) > 0, log_odds(plain, X3, 1, 2) > 0)


def test_a_class_with_a_share_of_zero_is_not_predicted():
    told = model({"fine": 0.8, "fraud": 0.2, "typo": 0}, class_weight="balanced")
    assert set(told.fit(X3, FEW3).predict(X3)) == {"fine", "fraud"}


@pytest.mark.parametrize(
    ("class_weight", "factor"), [({"fraud": 4}, 4), ("balanced", 9)]
)
def test_class_weight_applies_on_top(class_weight, factor):
    told = model({"fraud": 0.1}).fit(X, FEW)
    weighted = model({"fraud": 0.1}, class_weight=class_weight).fit(X, FEW)
    shifts = log_odds(weighted) - log_odds(told)
    np.testing.assert_allclose(shifts, np.log(factor), atol=1e-3)


def test_sample_weight_does_not_change_the_sizes():
    told = model({"fraud": 0.1}).fit(X, FEW, np.where(FEW == "fraud", 20, 1))
    assert mean_proba(told)[1] == pytest.approx(0.1, abs=0.025)


def test_tags_that_are_left_out_keep_their_probabilities():
    truth = (X[:, :3] > [1.5, 1.3, 0]).astype(int)
    labelled = np.r_[
        np.flatnonzero(truth[:, 1])[:12], np.flatnonzero(truth[:, 1] == 0)[:12]
    ]
    y = np.full_like(truth, -1)
    y[labelled] = truth[labelled]
    plain = model().fit(X, y)
    told = model({1: 0.1}).fit(X, y)
    proba = told.predict_proba(X)
    assert mean_proba(plain)[1] > 0.25
    assert proba[y[:, 1] < 0, 1].mean() == pytest.approx(0.1, abs=0.025)
    np.testing.assert_allclose(proba[:, ::2], plain.predict_proba(X)[:, ::2], atol=1e-5)
    assert np.array_equal(told.predict(X), proba > told.threshold_)
    assert np.array_equal(told.predict(X), told.decision_function(X) > 0)
    # The shares of tags need not sum to 1.
    assert mean_proba(model({0: 0.8, 2: 0.8}).fit(X, y))[::2].min() > 0.7


@pytest.mark.parametrize(
    "class_prior",
    [
        {" Fraud": 0.1},
        {"fine": 0.891, "fraud": 0.099},
        pd.Series(Y).value_counts(normalize=True),
        {"fine": 0.45, "fraud": 0.05, "not in this fold": 0.5},
    ],
    ids=["respelt", "rounded", "series", "absent class"],
)
def test_forms_of_one_prior(class_prior):
    expected = model({"fraud": 0.1}).fit(X, FEW).predict_proba(X)
    loaded = pickle.loads(pickle.dumps(model(class_prior).fit(X, FEW)))
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-4)


def test_skops_saves_it():
    io = pytest.importorskip("skops.io")
    told = model(pd.Series(Y).value_counts(normalize=True)).fit(X, FEW)
    saved = io.dumps(told)
    loaded = io.loads(saved, trusted=io.get_untrusted_types(data=saved))
    assert np.array_equal(loaded.predict_proba(X), told.predict_proba(X))


@pytest.mark.parametrize(
    ("class_prior", "message"),
    [
        ([0.7, 0.2, 0.1], "must map classes"),
        ("balanced", "must map classes"),
        ({"fraud": 3, "fine": 97}, "Write 3% as 0.03"),
        ({"fraud": -0.1}, "from 0 to 1"),
        ({"fraud": np.nan}, "from 0 to 1"),
        ({"fraud": "0.1"}, "from 0 to 1"),
        ({"fruad": 0.1}, r"names \['fruad'\]"),
        ({"fraud": 0.1, "Fraud": 0.2}, "two ways"),
        (pd.Series([0.1, 0.2], ["fraud", "fraud"]), "twice"),
        ({"fraud": 0.6, "fine": 0.6}, "sum to 1.2"),
        ({"fraud": 0.1, "fine": 0.9}, r"nothing for \['typo'\]"),
        ({"fraud": 0.1, "fine": 0.1, "typo": 0.1}, "sum to 0.3"),
        ({"fraud": 0, "fine": 0, "typo": 0, "other": 1}, "no share to any"),
    ],
)
def test_bad_priors_are_refused(class_prior, message):
    with pytest.raises(ValueError, match=message):
        model(class_prior).fit(X3, FEW3)


@pytest.mark.filterwarnings("ignore::skhet.SkhetWarning")
def test_a_class_with_no_label_can_have_a_share_once_it_is_listed():
    told = model({"typo": 0.1}, classes=NAMES).fit(X, FEW)
    more = model({"typo": 0.4}, classes=NAMES).fit(X, FEW)
    assert mean_proba(told)[2] < 0.5 * mean_proba(more)[2]


@pytest.mark.parametrize("family", [ONE_CLASS, TAGS])
def test_the_shifts_are_a_stationary_point(family):
    logits = 2 * np.random.RandomState(0).normal(size=(50, 4))
    weights = np.full(50, 1 / 50)
    shares = np.array([0.7, 0.01, 0.09, 0.2])
    penalties = np.full(4, 0.01)
    is_free = np.array([True, True, False, False])
    shifts = matching_shifts(logits, weights, shares, penalties, is_free, family)
    excess = weights @ family.probabilities(logits + shifts) - shares
    np.testing.assert_allclose(excess[:2], -0.01 * shifts[:2], atol=1e-4)
    assert not shifts[2:].any()


def test_a_learner_follows_it_while_its_classes_grow(tmp_path):
    learner = ProactiveLearner(model({"fine": 0.7, "fraud": 0.2, "typo": 0.1})).fit(X3)
    for name in NAMES:
        rows = np.flatnonzero(name == FEW3)
        learner.label(rows, Y3[rows])
        assert np.mean(learner.predict(X3) == "fine") > 0.65
    np.testing.assert_allclose(mean_proba(learner, X3), [0.7, 0.2, 0.1], atol=0.04)
    loaded = pickle.loads(pickle.dumps(learner))
    np.testing.assert_allclose(loaded.predict_proba(X3), learner.predict_proba(X3))


def test_shares_that_get_rescaled_are_reported():
    with pytest.warns(UserWarning, match=r"sum to 0\.37\. They are scaled up"):
        mistyped = {"fine": 0.07, "fraud": 0.2, "typo": 0.1}
        ProactiveLearner(model(mistyped)).fit(X3, FEW3)
    with pytest.warns(UserWarning, match=r"\['typo'\], which no row has"):
        model({"fine": 0.5, "fraud": 0.1, "typo": 0.4}).fit(X, FEW)


def test_a_merged_class_takes_its_share_along(tmp_path):
    shares = {"fine": 0.7, "fraud": 0.2, "typo": 0.1}
    learner = ProactiveLearner(model(shares), classes=NAMES, journal=tmp_path / "a.db")
    learner.fit(X3, FEW3).remove_class("typo", merge_into="fraud")
    assert learner.estimator_.class_prior == pytest.approx({"fine": 0.7, "fraud": 0.3})
    learner.set_params(estimator=model({"fine": 0.6, "fraud": 0.4})).fit(X3, FEW3)
    assert learner.classes_.tolist() == ["fine", "fraud"]


def test_a_learner_makes_room_for_a_class_that_nobody_foresaw():
    learner = ProactiveLearner(model({"fine": 0.8, "fraud": 0.2})).fit(X3, FEW3)
    assert set(learner.predict(X3)) == set(NAMES)


def test_a_learner_with_listed_classes_refuses_a_stranger():
    with pytest.raises(ValueError, match="fruad"):
        ProactiveLearner(model({"fruad": 0.1}), classes=NAMES).fit(X3)


def test_a_search_can_choose_it():
    grid = {"class_prior": [{"fraud": 0.99}, {"fraud": 0.5}]}
    search = GridSearchCV(model(), grid, cv=LabeledKFold(2, random_state=0))
    assert search.fit(X, FEW).best_params_ == {"class_prior": {"fraud": 0.5}}
