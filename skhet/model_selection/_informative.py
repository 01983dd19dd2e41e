"""Whether a source, a guesser or the names predict the labels better than chance."""

import copy
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from skhet._exceptions import NoEvidenceError
from skhet._pipelines import last_step, unwrap
from skhet.data._guesses import Guesses, guess_codes
from skhet.data._labels import UNLABELLED
from skhet.data._rows import take_rows
from skhet.data._teacher import as_sources
from skhet.embedding._label_space import source_keys
from skhet.evidence._kinds import WhereAvailable, evidence_kinds
from skhet.model_selection._folds import Answers, group_codes

_N_PERMUTATIONS = 9_999
# More rows than this would cost time and add no power that matters.
_MAX_ROWS = 1_000


def informative_p_values(
    estimator: Any, X: Any, answers: Answers, groups: Any, seed: int
) -> dict[str, float]:
    """Test each kind of evidence that needs no label, of those that are in use."""
    classifier, random_state = last_step(estimator), np.random.RandomState(seed)
    kinds = evidence_kinds(classifier.evidence)
    is_given = {
        "names": classifier.label_embeddings is not None,
        "source": bool(classifier.source),
    }
    tested = [k for k in kinds if k == "names" or is_given.get(k)]
    if not tested:
        return {}
    X = _through_earlier_steps(estimator, X, answers, random_state)
    rows, indicators, groups = _tested_rows(answers, groups, random_state)
    ingredients = [(kind, kind, classifier) for kind in tested]
    if "source" in tested and len(sources := as_sources(classifier.source)) > 1:
        ingredients += [
            (key, "source", copy.copy(classifier).set_params(source=source))
            for key, source in zip(source_keys(sources), sources, strict=True)
        ]
    p_values = {}
    for key, kind, own in ingredients:
        if model := fit_without_labels(own, kind, X, answers):
            proba = model.predict_proba(take_rows(X, rows))
            p_value = permutation_p_value(proba, indicators, groups, random_state)
            p_values[key] = p_value
        elif is_given[kind]:
            p_values[key] = 1.0
    return p_values


def guesser_p_values(
    guesses: Guesses, answers: Answers, groups: Any, seed: int
) -> dict[str, float]:
    """Test each guesser that has a guess for a labelled row."""
    random_state, p_values = np.random.RandomState(seed), {}
    rows, indicators, groups = _tested_rows(answers, groups, random_state)
    for name, cells in guesses.items():
        codes = guess_codes({name: cells[rows]}, answers.names, answers.are_tags)[
            ..., 0
        ]
        is_guessed = np.equal(
            codes.T, 1 if answers.are_tags else range(len(answers.names))
        )
        if is_guessed.any():
            scores = is_guessed.astype(float)
            p_values[name] = permutation_p_value(
                scores, indicators, groups, random_state
            )
    return p_values


def _tested_rows(
    answers: Answers, groups: Any, random_state: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return some labelled rows, their indicators and their groups."""
    labelled = np.flatnonzero(answers.labelled)
    chosen = random_state.permutation(len(labelled))[:_MAX_ROWS]
    rows = labelled[chosen]
    groups = rows if groups is None else group_codes(groups)[rows]
    return rows, answers.indicators[chosen], groups


def fit_without_labels(classifier: Any, kind: str, X: Any, answers: Answers) -> Any:
    """Fit a clone on one kind of evidence and the graph; None if it says nothing."""
    kinds = evidence_kinds(classifier.evidence)
    model = clone(classifier).set_params(
        classes=answers.names,
        evidence=WhereAvailable(k for k in kinds if k in (kind, "neighbors")),
        source=classifier.source if kind == "source" else None,
    )
    no_tags = np.full_like(answers.y, UNLABELLED)
    with warnings.catch_warnings(), suppress(NoEvidenceError):
        warnings.simplefilter("ignore", UserWarning)
        return model.fit(X, no_tags if answers.are_tags else None)
    return None


def _through_earlier_steps(
    estimator: Any, X: Any, answers: Answers, random_state: np.random.RandomState
) -> Any:
    """Fit a Pipeline's transformers, on shuffled labels in case they need any."""
    y = answers.y.copy()
    y[answers.labelled] = random_state.permutation(y[answers.labelled])
    for step in unwrap(clone(estimator)).steps:
        X = step.fit_transform(X, y) if hasattr(step, "transform") else X
    return X


def permutation_p_value(
    scores: np.ndarray,
    indicators: np.ndarray,
    groups: np.ndarray,
    random_state: np.random.RandomState,
) -> float:
    """Return how often shuffled labels get as high a total score as the true ones.

    `scores` and `indicators` have shape (n_rows, n_classes). Groups whose rows all
    have the same label swap labels as wholes, and any other is shuffled within
    itself. Counting the true order among the permutations makes the level exact.
    """
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    differs = (indicators != indicators[first_rows[groups]]).any(axis=1)
    is_mixed = np.bincount(groups, differs)[groups] > 0
    leaders = np.where(is_mixed, np.arange(len(groups)), first_rows[groups])
    leaders, units = np.unique(leaders, return_inverse=True)
    strata = np.where(is_mixed, groups, -1)[leaders]

    means = np.zeros((len(leaders), scores.shape[1]))
    np.add.at(means, units, scores / np.bincount(units)[units, None])
    order = np.argsort(strata, kind="stable")
    # What each unit would score with each unit's label.
    table = means[order] @ indicators[leaders[order]].T
    keys = strata[order] + random_state.rand(_N_PERMUTATIONS, len(order))
    totals = table[np.arange(len(order)), keys.argsort(axis=1)].sum(axis=1)
    n_as_high = np.count_nonzero(totals >= np.trace(table) - 1e-9)
    return (1 + n_as_high) / (1 + _N_PERMUTATIONS)
