"""Whether evidence that never sees a label predicts the labels better than chance."""

import copy
import warnings

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from skhet._exceptions import NoEvidenceError
from skhet._pipelines import last_step, unwrap
from skhet.data._rows import Rows, take_rows
from skhet.data._teacher import as_sources
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.embedding._protocol import prepare_for_labels, source_keys
from skhet.evidence._kinds import (
    NAMES,
    NEIGHBORS,
    SOURCE,
    WhereAvailable,
    evidence_kinds,
)
from skhet.model_selection._split import group_codes
from skhet.model_selection._statistics import permutation_p_value
from skhet.target._guesses import guess_codes
from skhet.target._target import Target

# A permutation test of more rows would cost time, and add no power that matters.
_MAX_ROWS = 1_000


def informative_p_values(
    estimator: BaseEstimator,
    X: Rows,
    y: np.ndarray,
    target: Target,
    groups: ArrayLike | None,
    seed: int,
) -> dict[str, float]:
    """Test the names, the sources together and each of several, where they are in use.

    `y` is the target as the steps of a Pipeline take it.
    """
    classifier = last_step(estimator)
    is_given = {
        NAMES: classifier.label_embeddings is not None,
        SOURCE: bool(classifier.source),
    }
    kinds = evidence_kinds(classifier.evidence)
    tested = [kind for kind in kinds if kind == NAMES or is_given.get(kind)]
    if not tested:
        return {}
    random_state = RandomState(seed)
    # A Pipeline's steps and the vectorizer get shuffled labels, in case they need any.
    shuffled = y.copy()
    shuffled[target.is_labelled] = random_state.permutation(y[target.is_labelled])
    for step in unwrap(clone(estimator)).steps:
        if hasattr(step, "transform"):
            X = step.fit_transform(X, shuffled)

    ingredients = [(kind, kind, classifier) for kind in tested]
    sources = as_sources(classifier.source)
    if SOURCE in tested and len(sources) > 1:
        ingredients += [
            (key, SOURCE, copy.copy(classifier).set_params(source=source))
            for key, source in zip(source_keys(sources), sources, strict=True)
        ]
    rows, units = _tested_rows(target, groups, random_state)
    truth = target.indicators(rows)
    p_values = {}
    for key, kind, unfitted in ingredients:
        model = fit_without_labels(unfitted, kind, X, target, shuffled)
        if model is not None:
            proba = model.predict_proba(take_rows(X, rows))
            p_values[key] = permutation_p_value(proba, truth, units, random_state)
        elif is_given[kind]:
            p_values[key] = 1.0
    return p_values


def fit_without_labels(
    classifier: HeteroEmbeddingClassifier,
    kind: str,
    X: Rows,
    target: Target,
    step_labels: np.ndarray | None = None,
) -> HeteroEmbeddingClassifier | None:
    """Fit a clone on one kind of evidence and the graph; None if it says nothing.

    `step_labels` reach only those steps of a vectorizer that read labels.
    """
    kept = [k for k in evidence_kinds(classifier.evidence) if k in (kind, NEIGHBORS)]
    model = clone(classifier).set_params(
        classes=target.names,
        multilabel=not target.family.is_exclusive,
        evidence=WhereAvailable(kept),
    )
    if kind != SOURCE:
        model.set_params(source=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            return model.fit(prepare_for_labels(model, X, step_labels))
        except NoEvidenceError:
            return None


def guesser_p_values(
    target: Target, groups: ArrayLike | None, seed: int
) -> dict[str, float]:
    """Test each guesser that has a guess for a labelled row."""
    random_state = RandomState(seed)
    rows, units = _tested_rows(target, groups, random_state)
    truth = target.indicators(rows)
    p_values = {}
    for guesser, cells in target.guesses.items():
        codes = guess_codes({guesser: cells[rows]}, target.names, target.family)
        votes = target.family.guess_indicators(codes, len(target.names))[0]
        votes = votes.astype(float)
        if votes.any():
            p_values[guesser] = permutation_p_value(votes, truth, units, random_state)
    return p_values


def _tested_rows(
    target: Target, groups: ArrayLike | None, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return some labelled rows, and the number of each one's group."""
    rows = random_state.permutation(target.labelled)[:_MAX_ROWS]
    if groups is None:
        return rows, rows
    return rows, group_codes(groups)[rows]
