"""Weighing any evidence against the rest, to give the pool its pseudo-labels."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import log_softmax

from skhet.data._targets import rank_within_class
from skhet.evidence._base import Context, Evidence, Examples
from skhet.evidence._weighting import fit_weights, with_class_sizes
from skhet.preparation._columns import ColumnMap

# With no label, evidence that learns does so from the others' picks, and so partly
# repeats them.
_ZERO_SHOT_DISCOUNT = 0.5
# The share of a class's pool rows that self-training adds to the examples, and how
# many labels they are worth together.
_SELF_TRAINING_SHARE = 0.2
_SELF_TRAINING_WORTH = 2.5


@dataclass(frozen=True)
class PseudoLabels:
    """What the first stage hands to the second."""

    rows: np.ndarray  # positions in X: the pool, or else the labelled rows
    logits: np.ndarray  # of `rows`
    has_pool: bool
    prior: ColumnMap | None  # the weighted sum of the zero-shot evidence, as logits
    weights: dict[str, float]  # of each piece of evidence


def combine(context: Context, evidence: Mapping[str, Evidence]) -> PseudoLabels:
    """Weigh the evidence on the labelled rows, and score the pool.

    If no evidence goes beyond the labelled rows, the pool is left out, and this only
    measures how sure those rows allow the classifier to be.
    """
    given, parts = context.given, list(evidence.values())
    is_zero_shot = has_zero_shot(parts)
    has_pool = context.pool.size > 0 and (
        context.uses_graph or is_zero_shot or not given.rows.size
    )
    weights = _validated_weights(parts, given)

    def logits_from(examples: Examples) -> np.ndarray:
        logits = np.zeros((len(rows), context.n_classes))
        for weight, part in zip(weights, parts, strict=True):
            logits += weight * part.scores(examples, on_pool=has_pool)
        if given.rows.size and not is_zero_shot:
            # Nothing can find the rows of a class that has no label.
            unseen = np.setdiff1d(range(context.n_classes), given.codes)
            logits[:, unseen] = logits.min() - 1
        return logits

    rows = context.pool if has_pool else given.rows
    logits = logits_from(given)
    if has_pool:
        logits = with_class_sizes(logits_from(with_surest_rows(given, rows, logits)))
    priors = [
        part.column_map * weight
        for weight, part in zip(weights, parts, strict=True)
        if part.column_map is not None and weight > 0
    ]
    return PseudoLabels(
        rows=context.positions[rows],
        logits=logits,
        has_pool=has_pool,
        prior=reduce(operator.add, priors) if priors else None,
        weights=dict(zip(evidence, weights.tolist(), strict=True)),
    )


def has_zero_shot(parts: Sequence[Evidence]) -> bool:
    """Tell whether any of it can be trusted to find a class that has no label."""
    return any(not part.needs_labels and part.default_weight > 0 for part in parts)


def _validated_weights(parts: Sequence[Evidence], given: Examples) -> np.ndarray:
    """Fit the weights among the classes that have labelled rows."""
    defaults = np.array([part.default_weight for part in parts])
    seen, codes = np.unique(given.codes, return_inverse=True)
    if len(seen) == 0:
        learns = [part.needs_labels for part in parts]
        return defaults * np.where(learns, _ZERO_SHOT_DISCOUNT, 1)
    if len(seen) == 1:
        return defaults
    scores = np.stack([part.held_out_scores() for part in parts])
    return fit_weights(scores[:, :, seen], codes, given.weights, defaults)


def with_surest_rows(
    examples: Examples, pool: np.ndarray, logits: np.ndarray
) -> Examples:
    """Self-training: add, for each class, the surest `pool` rows predicted for it.

    They fill out a class that has two labels or none. Their number follows the
    predictions, so nothing assumes balanced classes.
    """
    order = np.argsort(-log_softmax(logits, axis=1).max(axis=1), kind="stable")
    codes = logits[order].argmax(axis=1)
    counts = np.ceil(_SELF_TRAINING_SHARE * np.bincount(codes))[codes]
    is_tie = np.ptp(logits[order], axis=1) < 1e-3
    chosen = (rank_within_class(codes) < counts) & ~is_tie
    return Examples(
        np.append(examples.rows, pool[order[chosen]]),
        np.append(examples.codes, codes[chosen]),
        np.append(examples.weights, _SELF_TRAINING_WORTH / counts[chosen]),
    )
