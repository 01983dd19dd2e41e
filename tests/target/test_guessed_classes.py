"""Without `classes`, which guesses become classes."""

import numpy as np
import pandas as pd
import pytest

from skhet import HeteroEmbeddingClassifier, ProactiveLearner, SkhetWarning

NAMES = ["account", "delivery", "refund"]
CODES = np.arange(90) % 3
X = np.eye(3)[CODES] + np.random.default_rng(0).normal(0, 0.1, (90, 3))
TRUTH = np.array(NAMES, dtype=object)[CODES]
FEW = np.where(np.arange(90) < 9, TRUTH, None)


def classes(weak_labels, y=None, **parameters):
    model = HeteroEmbeddingClassifier(random_state=0, **parameters)
    return model.fit(X, y, weak_labels=weak_labels).classes_.tolist()


@pytest.mark.parametrize("y", [FEW, None])
@pytest.mark.parametrize("n_times", [1, 3, 6])
@pytest.mark.parametrize("n_guessers", [1, 4])
def test_a_repeated_stray_is_no_class(y, n_times, n_guessers):
    guesses = np.where(np.arange(90) < n_times, "Here is my answer", TRUTH)
    with pytest.warns(SkhetWarning, match="no class.*Here is my answer"):
        assert classes(np.column_stack([guesses] * n_guessers), y) == NAMES


def test_many_strays_do_not_vouch_for_each_other():
    guesses = [*np.repeat(list("uvwxyz"), 3), *TRUTH[18:]]
    with pytest.warns(SkhetWarning, match="no class"):
        assert classes(guesses) == NAMES
    with pytest.warns(SkhetWarning, match="no class"):
        learner = ProactiveLearner().fit(X, weak_labels=guesses)
    assert learner.classes_.tolist() == NAMES


def test_a_stray_tag():
    guesses = [{name, "hmm"} if row < 4 else {name} for row, name in enumerate(TRUTH)]
    with pytest.warns(SkhetWarning, match="no class.*hmm"):
        assert classes(guesses) == NAMES


@pytest.mark.filterwarnings("error::skhet.SkhetWarning")
def test_rare_classes_that_are_no_strays():
    # One of only two, a long tail, one with a rule of its own, and a listed one.
    assert classes(np.repeat(["ham", "spam"], [86, 4])) == ["ham", "spam"]
    assert classes(np.repeat(list("abcde"), [40, 20, 14, 10, 6])) == list("abcde")
    rare = np.where(np.arange(90) < 3, "theft", None)
    assert classes(pd.DataFrame({"model": TRUTH, "rule": rare})) == [*NAMES, "theft"]
    listed = [*NAMES, "theft"]
    assert classes(np.where(pd.isna(rare), TRUTH, rare), classes=listed) == listed
