"""A class that has no label, and for which no other evidence speaks."""

import warnings

import numpy as np
import pandas as pd
import pytest

from skhet import Domain, HeteroEmbeddingClassifier, SkhetWarning, Teacher
from skhet.model_selection import mask_labels

CLASSES = np.array(["sport", "money", "qqq", "zzz"], dtype=object)
WORDS = [
    ["sport", "goal", "team"],
    ["money", "bank", "loan"],
    ["doctor", "nurse", "pill"],
    ["rain", "cloud", "wind"],
]
CODES = np.arange(160) % 4
TRUTH = CLASSES[CODES]
IS_KNOWN = CODES < 2
UNFINDABLE = r"Nothing can find these classes.*\['qqq', 'zzz'\]\. Label a row of each"


def texts(seed):
    rng = np.random.default_rng(seed)
    return np.array([" ".join(rng.choice(WORDS[code], 4)) for code in CODES])


def table(seed):
    noise = np.random.default_rng(seed).normal(size=(160, 4))
    return pd.DataFrame(noise + 5 * np.eye(4)[CODES], columns=[*"abcd"])


def classifier(classes=CLASSES, **parameters):
    return HeteroEmbeddingClassifier(
        classes=list(classes), random_state=0, **parameters
    )


def teacher(answers, **options):
    """Give the answer at the position of a row's largest cell."""

    def ask(rows):
        return [answers[code] for code in np.asarray(rows).argmax(axis=1)]

    return Teacher(ask, **options)


def fit_in_silence(model, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", SkhetWarning)
        return model.fit(*arguments, **options)


@pytest.fixture(params=["source", "teacher", "guesses"])
def partial_evidence(request):
    """Parameters, and options of fit, that speak for two classes; and their cure."""
    if request.param == "source":
        source = Domain(table(1)[IS_KNOWN], TRUTH[IS_KNOWN])
        return {"source": source}, {}, "add rows of them to the source"
    if request.param == "teacher":
        source = teacher(["sport", "money", "health", "weather"])
        return {"source": source}, {}, "the Teacher's label_terms"
    guesses = np.where(IS_KNOWN, TRUTH, None)
    return {}, {"weak_labels": {"rule": guesses}}, "guess them in weak_labels"


@pytest.mark.parametrize("n_per_class", [0, 3])
def test_the_classes_are_named_with_a_cure(partial_evidence, n_per_class):
    parameters, options, cure = partial_evidence
    y = np.where(IS_KNOWN, mask_labels(TRUTH, n_per_class, random_state=0), None)
    with pytest.warns(SkhetWarning, match=f"{UNFINDABLE}.*{cure}"):
        classifier(**parameters).fit(table(0), y, **options)


def test_a_label_of_each_is_a_cure(partial_evidence):
    parameters, options, _ = partial_evidence
    y = np.where(IS_KNOWN, None, mask_labels(TRUTH, 1, random_state=0))
    model = fit_in_silence(classifier(**parameters), table(0), y, **options)
    assert set(model.predict(table(2))) == set(CLASSES)


def test_leaving_them_out_is_a_cure(partial_evidence):
    parameters, options, _ = partial_evidence
    model = fit_in_silence(classifier(CLASSES[:2], **parameters), table(0), **options)
    assert model.score(table(2)[IS_KNOWN], TRUTH[IS_KNOWN]) > 0.9


def test_rows_in_the_source_are_a_cure():
    model = fit_in_silence(classifier(source=Domain(table(1), TRUTH)), table(0))
    assert model.score(table(2), TRUTH) > 0.9


def test_the_teachers_terms_are_a_cure():
    terms = {"health": "qqq", "weather": "zzz"}
    source = teacher(["sport", "money", "health", "weather"], label_terms=terms)
    model = fit_in_silence(classifier(source=source), table(0))
    assert model.score(table(2), TRUTH) > 0.9


def test_guesses_are_a_cure():
    model = fit_in_silence(classifier(), table(0), weak_labels={"rule": TRUTH})
    assert model.score(table(2), TRUTH) > 0.9


def test_names_that_match_nothing_are_reported_once():
    with pytest.warns(SkhetWarning, match=r"match nothing.*'qqq', 'zzz'") as caught:
        classifier().fit(texts(0))
    assert len(caught) == 1


def test_a_label_is_a_cure_for_a_name_that_matches_nothing():
    y = np.where(IS_KNOWN, None, mask_labels(TRUTH, 1, random_state=0))
    assert fit_in_silence(classifier(), texts(0), y).score(texts(1), TRUTH) > 0.9


def test_describing_them_is_a_cure_beside_other_evidence():
    options = {"weak_labels": {"rule": np.where(IS_KNOWN, TRUTH, None)}}
    with pytest.warns(SkhetWarning, match=f"{UNFINDABLE}.*describe them in label_te"):
        classifier().fit(texts(0), **options)
    model = classifier(label_terms={"qqq": "doctor nurse", "zzz": "rain cloud"})
    fit_in_silence(model, texts(0), **options)
    assert set(model.predict(texts(1))) == set(CLASSES)


def test_a_tag_that_nothing_gives_is_reported():
    guesses = [[name] if name != "zzz" else [] for name in TRUTH]
    with pytest.warns(SkhetWarning, match=r"Nothing can find.*\['zzz'\]"):
        classifier(multilabel=True).fit(table(0), weak_labels={"rule": guesses})


def test_one_class_that_gets_no_rows_is_reported():
    guesses = np.where(CODES < 3, TRUTH, "qqq")
    with pytest.warns(SkhetWarning, match=r"Nothing can find.*\['zzz'\]"):
        classifier().fit(table(0), weak_labels={"rule": guesses})


def test_one_class_may_be_found_by_elimination():
    guesses = np.where(CODES < 3, TRUTH, None)
    model = fit_in_silence(classifier(), table(0), weak_labels={"rule": guesses})
    assert model.score(table(2), TRUTH) > 0.9


def test_a_label_on_an_empty_text_finds_nothing():
    X = texts(0).tolist()
    X[3] = ""
    y = np.where(np.arange(160) < 4, TRUTH, None)
    with pytest.warns(SkhetWarning, match=r"\['zzz'\].*empty text does not count"):
        classifier(evidence="neighbors").fit(X, y)
