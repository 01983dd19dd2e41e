import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skhet import HeteroEmbeddingClassifier, ProactiveLearner, SkhetWarning
from skhet.evidence._confusions import fit_confusions
from skhet.model_selection import LabeledKFold, mask_labels

CLASSES = np.array(["cat", "dog", "fox"], dtype=object)
X, CODES = make_classification(
    700, 20, n_informative=12, n_classes=3, n_clusters_per_class=1, random_state=0
)
ROWS, TEST, TRUTH, TEST_TRUTH = X[:300], X[300:], *np.split(CLASSES[CODES], [300])
FEW = mask_labels(TRUTH, 3, random_state=0)


def guesser(accuracy, seed=0, coverage=1.0):
    """Its errors all go to the next class."""
    is_wrong, is_made = np.random.RandomState(seed).rand(2, 300) > [
        [accuracy],
        [1 - coverage],
    ]
    return np.where(is_made, CLASSES[(CODES[:300] + is_wrong) % 3], None)


GUESSES = guesser(0.75)
# On one column, the network cannot hold what was guessed of each row.
NARROW = (
    LinearDiscriminantAnalysis(n_components=1).fit(TEST, TEST_TRUTH).transform(ROWS)
)
CHANCE = np.random.RandomState(1).choice(CLASSES, 300)


def classifier(**parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters)


def fitted(weak_labels, y=FEW, **parameters):
    return classifier(**parameters).fit(ROWS, y, weak_labels=weak_labels)


@pytest.fixture(scope="module")
def alone():
    return fitted(None).score(TEST, TEST_TRUTH)


@pytest.fixture(scope="module")
def model():
    return fitted(GUESSES)


def test_guesses_help_with_few_labels_and_with_none(model, alone):
    assert model.score(TEST, TEST_TRUTH) > alone + 0.1
    assert fitted(GUESSES, None).score(TEST, TEST_TRUTH) > alone + 0.05


def test_guesses_by_chance_do_no_harm(alone):
    found = fitted(CHANCE)
    assert found.score(TEST, TEST_TRUTH) > alone - 0.02
    assert found.evidence_weights_["weak_labels"] < 0.05


def test_each_guesser_has_its_weight():
    weights = fitted(pd.DataFrame({"good": GUESSES, "dice": CHANCE})).evidence_weights_
    assert weights["good"] > 3 * weights["dice"] >= 0


def test_fit_predict_beats_both_the_guesses_and_predict():
    y = FEW.copy()
    y[0] = next(c for c in CLASSES if c not in (TRUTH[0], GUESSES[0]))
    own = classifier()
    labels = own.fit_predict(NARROW, y, weak_labels=GUESSES)
    assert_array_equal(labels[pd.notna(y)], y[pd.notna(y)])
    rivals = np.mean(GUESSES == TRUTH), own.score(NARROW, TRUTH)
    assert np.mean(labels == TRUTH) > max(rivals) + 0.02


def test_fit_predict_without_guesses_keeps_the_labels():
    own = classifier()
    labels = own.fit_predict(ROWS, FEW)
    assert_array_equal(labels, np.where(pd.isna(FEW), own.predict(ROWS), FEW))


def test_labels_reveal_a_guesser_s_confusions():
    y = mask_labels(TRUTH, 12, random_state=0)
    labels = classifier().fit_predict(ROWS, y, weak_labels=guesser(accuracy=0))
    assert np.mean(labels == TRUTH) > 0.9


def test_labels_restore_a_class_that_the_guesser_slights():
    is_kept = np.equal(TRUTH, "cat") | (np.arange(300) % 4 == 0)
    rows, truth = ROWS[is_kept], TRUTH[is_kept]
    order = np.random.RandomState(0).permutation(len(rows))
    guesses = np.where((truth == "cat") & (order % 5 > 0), "dog", truth)
    y = np.where(order < 20, truth, None)
    labels = classifier().fit_predict(rows, y, weak_labels=guesses)
    assert np.mean(guesses == truth) < 0.5
    assert np.mean(labels == truth) > 0.75


def test_agreement_reveals_who_is_right():
    columns = [guesser(a, seed) for seed, a in enumerate([0.9, 0.75, 0.75, 0.55])]
    codes = np.searchsorted(CLASSES, np.column_stack(columns))
    nothing = np.empty(0, dtype=int), np.empty((0, 3))
    shares = np.full(3, 1 / 3)
    confusions = softmax(fit_confusions(codes, shares, *nothing), axis=2)
    best, *middling, worst = np.trace(confusions, axis1=1, axis2=2)
    assert best > max(middling) >= min(middling) > worst


@pytest.mark.parametrize("noise", [0, 0.15])
def test_guessers_that_echo_each_other_share_a_vote(noise):
    random, y = np.random.RandomState(0), mask_labels(TRUTH, 5, random_state=0)
    echoes = np.where(
        random.rand(3, 300) < noise, random.choice(CLASSES, (3, 300)), CHANCE
    )
    one, three = (
        np.mean(classifier().fit_predict(NARROW, y, weak_labels=table) == TRUTH)
        for table in (np.c_[GUESSES, CHANCE], np.c_[GUESSES, echoes.T])
    )
    assert three > one - 0.03 > 0.7


def test_with_no_label_guesses_stand_where_the_features_say_nothing():
    labels = classifier().fit_predict(ROWS, weak_labels=CHANCE)
    assert np.mean(labels == CHANCE) > 0.95


@pytest.mark.parametrize(
    "form",
    [
        list,
        pl.Series,
        lambda cells: cells[:, None],
        lambda cells: pl.DataFrame({"llm": list(cells)}),
        lambda cells: pd.Series(cells, index=range(300, 0, -1), dtype="category"),
        lambda cells: [f" {c.upper()}" if c else "N/A" for c in cells],
        lambda cells: [f"**{c.title()}.**" if c else "I don't know." for c in cells],
    ],
)
def test_every_form_gives_the_same_model(form):
    guesses, options = guesser(0.75, coverage=0.6), {"max_iter": 30, "tol": 0.5}
    given = guesses.tolist() if form is pl.Series else guesses
    assert_array_equal(
        *(fitted(g, **options).predict_proba(TEST) for g in (form(given), guesses))
    )


def test_a_matrix_of_codes_abstains_by_minus_one():
    rules = [np.where(np.equal(GUESSES, c), code, -1) for code, c in enumerate(CLASSES)]
    found = fitted(np.column_stack(rules), None)
    assert found.classes_.tolist() == [0, 1, 2]
    assert found.score(TEST, CODES[300:]) > 0.65
    assert "weak_labels 2" in found.evidence_weights_


def test_guesses_bring_a_class_but_a_slip_does_not():
    guesses = np.append(GUESSES[:-1], "dgo")
    with (
        pytest.warns(SkhetWarning, match="Did you mean 'dog' for 'dgo'"),
        pytest.warns(SkhetWarning, match=r"adds classes that y lacks: \['fox'\]"),
    ):
        found = fitted(guesses, np.where(FEW == "fox", None, FEW))
    assert set(found.predict(TEST)) == set(found.classes_) == set(CLASSES)


@pytest.mark.parametrize("n_guesses", [0, 1, 2])
def test_hardly_any_guess(n_guesses, alone):
    found = fitted(np.where(np.arange(300) < n_guesses, GUESSES, None))
    assert found.score(TEST, TEST_TRUTH) > alone - 0.03


def test_cross_validation_slices_the_guesses_of_a_pipeline():
    y, cv = mask_labels(TRUTH, 8, random_state=0), LabeledKFold(2, random_state=0)
    steps = Pipeline([("scale", StandardScaler()), ("model", classifier())])
    options = {"cv": cv, "scoring": "neg_log_loss", "error_score": "raise"}
    scores = cross_val_score(
        steps, ROWS, y, params={"model__weak_labels": GUESSES}, **options
    )
    assert scores.mean() > cross_val_score(steps, ROWS, y, **options).mean()
    with config_context(enable_metadata_routing=True):
        steps[-1].set_fit_request(weak_labels=True)
        routed = cross_val_score(
            steps, ROWS, y, params={"weak_labels": GUESSES}, **options
        )
        assert len(steps.fit_predict(ROWS, y, weak_labels=GUESSES)) == len(ROWS)
    assert_allclose(routed, scores)


def test_a_saved_model_holds_no_guess(model):
    assert len(pickle.dumps(model)) < len(pickle.dumps(fitted(None))) + 1000
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_proba(TEST), model.predict_proba(TEST))


@pytest.mark.parametrize("as_matrix", [False, True])
def test_tags(as_matrix):
    tags, names = X[:, :3] > 0, np.array(["a", "b", "c"])
    noisy = tags[:300] ^ (np.random.RandomState(0).rand(300, 3) < 0.2)
    guesses = noisy if as_matrix else [names[row].tolist() for row in noisy]
    own = classifier(classes=names, multilabel=True) if as_matrix else classifier()
    labels = own.fit_predict(ROWS, weak_labels=guesses)
    assert own.classes_.tolist() == names.tolist()
    assert np.mean(labels == tags[:300]) > np.mean(noisy == tags[:300]) + 0.03
    as_true = classifier().fit(ROWS, noisy).predict(TEST)
    errors = [np.mean(found != tags[300:]) for found in (own.predict(TEST), as_true)]
    assert errors[0] < errors[1] + 0.02


def test_guessed_tags_teach_better_than_if_they_were_taken_as_true():
    tags = X[:, :3] > 0
    guessed = classifier(classes=["a", "b", "c"], multilabel=True)
    errors = []
    for seed in range(4):
        noisy = tags[:300] ^ (np.random.RandomState(seed).rand(300, 3) < 0.2)
        models = guessed.fit(ROWS, weak_labels=noisy), classifier().fit(ROWS, noisy)
        errors.append([np.mean(model.predict(TEST) != tags[300:]) for model in models])
    as_guesses, as_true = np.mean(errors, axis=0)
    assert as_guesses < as_true


def test_the_learner_asks_where_guessers_disagree():
    guesses = pd.DataFrame({"one": guesser(0.85, 1), "two": guesser(0.85, 2)})
    is_doubtful = (guesses["one"] != guesses["two"]).to_numpy()
    learner = ProactiveLearner(random_state=0).fit(ROWS, weak_labels=guesses)
    indices, _ = learner.query(n_instances=20)
    assert is_doubtful[indices].mean() > 1.5 * is_doubtful.mean()


def test_the_learner_s_results_use_each_row_s_guess():
    learner = ProactiveLearner(random_state=0).fit(NARROW, FEW, weak_labels=GUESSES)
    results = learner.results()
    assert np.mean(results["label"] == TRUTH) > learner.score(NARROW, TRUTH) + 0.03

    audited, _ = learner.audit(40)
    estimate = learner.label(audited, TRUTH[audited]).estimate_accuracy().estimate
    assert estimate == np.mean((results["label"] == TRUTH)[audited])

    saved = skops.io.dumps(learner)
    copy = skops.io.loads(saved, skops.io.get_untrusted_types(data=saved))
    assert_array_equal(copy.results()["label"], learner.results()["label"])
    assert len(copy.add_pool(NARROW[:5] + 1).remove_class("fox").results()) == 305
    assert copy.classes_.tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("weak_labels", "error", "message"),
    [
        (GUESSES[:10], ValueError, "each of the 300 rows"),
        ([GUESSES, GUESSES], ValueError, "A guesser is a column"),
        (np.full((300, 3), 0.3), ValueError, "holds the score 0.3"),
        (CODES[:300], ValueError, "no class.*replace each code"),
        ({"llm": np.tile(GUESSES, 2)}, ValueError, "use a DataFrame"),
        (pd.Series(GUESSES, name="names"), ValueError, "Rename the guesser"),
        ([{"cat"}] * 300, ValueError, "multilabel=True"),
        (len, TypeError, "Teacher"),
    ],
)
def test_bad_guesses(weak_labels, error, message):
    with pytest.raises(error, match=message):
        fitted(weak_labels)


def test_estimators_that_cannot_use_guesses():
    with pytest.raises(ValueError, match="evidence=None"):
        fitted(GUESSES, evidence=None)
    with pytest.raises(TypeError, match="need a HeteroEmbeddingClassifier"):
        ProactiveLearner(LogisticRegression()).fit(ROWS, weak_labels=GUESSES)


def test_with_no_label_random_guessers_do_not_drown_a_good_one():
    dice = np.random.RandomState(0).choice(CLASSES, (300, 5))
    good = guesser(0.9)
    labels = classifier().fit_predict(ROWS, weak_labels=np.column_stack([good, dice]))
    assert np.mean(labels == TRUTH) > np.mean(good == TRUTH) - 0.02


def test_a_rule_for_one_tag_says_nothing_of_the_others():
    tags = ROWS[:, :3] > 0.5
    rules = {n: np.where(has, n, None) for n, has in zip("abc", tags.T, strict=True)}
    labels = classifier(multilabel=True).fit_predict(ROWS, weak_labels=rules)
    assert np.mean(labels == tags, axis=0).min() > 0.9


def test_gaps_in_a_part_of_an_indicator_row_are_refused():
    matrix = np.where(ROWS[:, :3] > 0, 1, [0, 0, -1])
    with pytest.raises(ValueError, match="gaps for only some tags"):
        fitted(matrix, None, classes=[*"abc"], multilabel=True)
