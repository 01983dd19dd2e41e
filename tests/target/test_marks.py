"""A mark for no label that could be a class is a class or an error, never dropped."""

import numpy as np
import pandas as pd
import pytest

from skhet import Domain, HeteroEmbeddingClassifier, ProactiveLearner
from skhet.model_selection import LabeledKFold, mask_labels

SCALES = [
    [-2, -1, 0, 1, 2],
    ["-2", "-1", "0", "1", "2"],
    ["-2", "-1", "0", "+1", "+2"],
    ["\u22122", "-1", "0", "1", "2"],
    ["-1", "0", "+1"],
    ["-1", "-0.5", "0", "0.5", "1"],
    ["-2", "-1", "neutral", "1", "2"],
    ["--", "-", "0", "+", "++"],
    ["--", "-", "+/-", "++"],
    ["\u2212\u2212", "\u2212", "o", "+", "++"],
]
# The first of each could be a class or a mark.
DOUBTFUL = [
    [-1, 0, 1],
    ["-1", "0", "1", "other"],
    ["-1", "0.5", "1.5"],
    ["--", "-", "0", "+"],
    ["\u2013", "+", "++"],
]


def data(names):
    """Return eight rows of each class, and their labels."""
    codes = np.arange(8 * len(names)) % len(names)
    return np.eye(len(names))[codes], [names[code] for code in codes]


def classifier(**parameters):
    return HeteroEmbeddingClassifier(random_state=0, **parameters)


@pytest.mark.parametrize("names", SCALES, ids=str)
def test_every_step_of_a_signed_scale_is_a_class(names):
    X, y = data(names)
    model = classifier().fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.score(X, [names[0]] * len(y)) == pytest.approx(1 / len(names))
    assert set(ProactiveLearner().fit(X, y).classes_) == set(names)
    assert mask_labels(y, 8).tolist() == y
    assert sum(len(test) for _, test in LabeledKFold(2).split(X, y)) == len(y)


@pytest.mark.parametrize("names", SCALES, ids=str)
def test_guesses_and_sources_keep_every_step(names):
    X, y = data(names)
    assert classifier().fit_predict(X, weak_labels=y).tolist() == y
    model = classifier(source=Domain(X, y)).fit(X, y)
    assert model.predict_source(X).tolist() == y


@pytest.mark.parametrize(("names", "step"), [(0, -1), (2, "-1"), (7, "--")])
def test_score_counts_a_step_that_the_model_never_saw(names, step):
    X, y = data(SCALES[names])
    model = classifier(classes=list(set(y) - {step}))
    model.fit(X, [None if label == step else label for label in y])
    assert model.score(X, y) == pytest.approx(4 / 5)
    assert model.set_params(classes=None).score(X, y) == pytest.approx(4 / 5)


@pytest.mark.parametrize("names", DOUBTFUL, ids=str)
def test_an_error_asks_and_each_cure_works(names):
    X, y = data(names)
    mark, *others = names
    question = f"missing_label={mark!r}.*classes=.*missing_label=np.nan"
    with pytest.raises(ValueError, match=question):
        classifier().fit(X, y)
    with pytest.raises(ValueError, match=question):
        ProactiveLearner().fit(X, y)
    unmarked = [None if label == mark else label for label in y]
    with pytest.raises(ValueError, match=question):
        classifier().fit(X, unmarked).score(X, y)

    for cure in {"missing_label": mark}, {"classes": others}:
        model = classifier(**cure).fit(X, y)
        assert set(model.classes_) == set(others)
        assert model.score(X, y) == 1
    for cure in {"missing_label": np.nan}, {"classes": names}:
        assert classifier(**cure).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize(
    "names", [[-1, "a", "b"], ["-1", "a", "b"], ["--", "A+", "A-"], ["--", 0, 1]]
)
def test_a_mark_unlike_every_label_is_no_class(names):
    X, y = data(names)
    model = classifier().fit(X, y)
    assert model.classes_.tolist() == names[1:]
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    "names", [["4.1", "4.10", "4.2"], ["250", "250.0", "250.00", "250.1"]]
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_codes_that_differ_in_trailing_zeros_stay_apart(names, container):
    X, y = data(names)
    model = classifier().fit(X, container(y))
    assert model.predict(X).tolist() == y
    assert model.score(X, y[1:] + y[:1]) == 0
    assert classifier().fit_predict(X, weak_labels=container(y)).tolist() == y
    assert classifier().fit(X, [{label} for label in y]).classes_.tolist() == names
    assert ProactiveLearner().fit(X).label(range(8), y[:8]).classes_.tolist() == names


def test_zeros_that_an_export_added_are_forgiven():
    X, y = data(["1", "2", "1", "2.0", "2"])
    assert classifier().fit(X, y).classes_.tolist() == ["1", "2"]
