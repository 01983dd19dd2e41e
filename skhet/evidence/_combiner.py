"""Weighing any evidence against the rest, to give the pool its pseudo-labels."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from skhet.data._folds import deal_folds
from skhet.data._targets import rank_within_class
from skhet.evidence._base import Evidence
from skhet.evidence._context import Context, Examples
from skhet.evidence._held_out import N_FOLDS
from skhet.evidence._weighting import confidence, fit_weights, with_class_sizes
from skhet.preparation._columns import ColumnMap
from skhet.preparation._space import FeatureSpace

# The share of a class's pool rows that make its prototype, and how many labels that
# is worth.
_PROTOTYPE_SHARE = 0.2
_PROTOTYPE_WORTH = 2.5
# The weight of sound names. What weaker zero-shot evidence picks is worth far less, or
# a source that barely counts would still overrule the labels through its prototypes.
_TRUSTED_WEIGHT = 1.5
# Added to each class's count of labels, to guess its share of the rows. It is high
# because labels that a strategy chose are no random sample.
_PSEUDO_COUNT = 5.0
# Once there are this many labels, they and `expected_accuracy` have an equal say.
_LABELS_TO_JUDGE = 3


@dataclass(frozen=True)
class PseudoLabels:
    """What the first stage hands to the second."""

    rows: np.ndarray  # the pool's positions in X; empty if no evidence reaches it
    logits: np.ndarray  # of `rows`
    prior: ColumnMap | None  # the weighted sum of the zero-shot evidence, as logits
    space: FeatureSpace  # in which the blocks are weighed by the labels
    weights: dict[str, float]  # of the evidence, by its key
    caution: float = 1.0  # the share of the logits' confidence that is warranted
    weight: float = 1.0  # of each row, against a labelled one


def combine(
    context: Context, evidence: Mapping[str, Sequence[Evidence]]
) -> PseudoLabels:
    """Weigh the evidence on the labelled rows, and score the pool.

    If no evidence goes beyond the labelled rows, the pool is left out.
    """
    parts = [part for group in evidence.values() for part in group]
    keys = np.array([key for key, group in evidence.items() for _ in group])
    given, is_zero_shot = context.given, has_zero_shot(parts)
    has_pool = context.uses_graph or is_zero_shot or not given.codes.size
    pool = context.pool if has_pool else context.pool[:0]
    learns = np.array([part.needs_labels for part in parts])
    choices = _default_weights(parts, context.class_counts.mean())
    weights = choices[0]
    biases = _default_biases(context.class_counts)
    assumed_shares = softmax(biases)

    def pool_logits(weights: np.ndarray, examples: Examples) -> np.ndarray:
        logits = np.tile(biases, (len(pool), 1))
        for weight, part in zip(weights, parts, strict=True):
            if weight > 0 and (examples.codes.size or not part.needs_labels):
                logits += weight * part.pool_scores(examples)
        if given.codes.size and not is_zero_shot:
            # Nothing can find the rows of a class that has no label.
            logits[:, context.class_counts == 0] = logits.min() - 10
        return logits

    examples = given
    if is_zero_shot and pool.size and len(choices) == 1:
        # The first labels then correct what the names found, instead of replacing it.
        # Evidence whose worth is on trial must not teach its rivals.
        first = prototypes(context, pool_logits(weights * ~learns, given))
        trust = min(1.0, weights[~learns].sum() / _TRUSTED_WEIGHT) ** 2
        examples = given.extended(first._replace(weights=trust * first.weights))
    if pool.size or is_zero_shot:
        choices = _or_without_graph(parts, choices)
        weights, biases = _validated(context, parts, examples, choices, biases)
    logits = np.empty((0, context.n_classes))
    if pool.size:
        examples = given.extended(prototypes(context, pool_logits(weights, examples)))
        logits = with_class_sizes(pool_logits(weights, examples), assumed_shares)
    priors = [
        part.column_map * weight
        for weight, part in zip(weights, parts, strict=True)
        if part.column_map is not None and weight > 0
    ]
    return PseudoLabels(
        rows=context.positions[pool],
        logits=logits,
        prior=reduce(operator.add, priors) if priors else None,
        space=context.space,
        weights={key: float(weights[keys == key].sum()) for key in evidence},
        caution=_caution(parts, logits, len(given.codes)),
        # Guesses from a part of the labels must not outvote a model of them all.
        weight=context.share_of_labels**2,
    )


def _caution(parts: Sequence[Evidence], logits: np.ndarray, n_labels: int) -> float:
    """With hardly a label to check on, be no surer than the evidence expects to be."""
    expected = [
        part.expected_accuracy()
        for part in parts
        if not part.needs_labels and part.default_weight > 0
    ]
    if not (expected and logits.size):
        return 1.0
    excess = max(0.0, 1 - max(expected) / confidence(logits))
    return 1 - excess * _LABELS_TO_JUDGE / (_LABELS_TO_JUDGE + n_labels)


def has_zero_shot(parts: Sequence[Evidence]) -> bool:
    """Tell whether any of it can be trusted to find a class that has no label."""
    return any(not part.needs_labels and part.default_weight > 0 for part in parts)


def _default_biases(class_counts: np.ndarray) -> np.ndarray:
    """Return the logarithms of the class sizes that the labels suggest.

    A class with no label is taken to be as common as the rarest labelled one. It may
    have been added by name, and must not fade as the others gain labels. Neither of
    two classes was added, so there the lack of labels shows that a class is rare.
    """
    rarest = min(class_counts[class_counts > 0], default=0)
    floor = rarest if len(class_counts) > 2 else 0
    return np.log(np.maximum(class_counts, floor) + _PSEUDO_COUNT)


def _default_weights(parts: Sequence[Evidence], n_labels: float) -> np.ndarray:
    """Return rows of weights for the labels to choose among, the likeliest first.

    With few labels a class, evidence that learns does so mostly from the others' picks,
    and so repeats them. But those others may be worth less here than they claim.
    """
    weights = np.array([part.default_weight for part in parts])
    if not has_zero_shot(parts):
        return weights[None]
    claimed = max(part.worth for part in parts if part.default_weight > 0)
    worths = np.geomspace(claimed, Evidence.worth, 3 if claimed > Evidence.worth else 1)
    discounts = (n_labels + 1) / (n_labels + worths[:, None])
    return weights * np.where([part.needs_labels for part in parts], discounts, 1)


def _or_without_graph(parts: Sequence[Evidence], choices: np.ndarray) -> np.ndarray:
    """Add a last choice, for classes that cut across the clusters.

    In it, what learns from the labels alone takes over the weight of the graph.
    """
    by_graph = np.array([part.needs_graph for part in parts])
    learns = np.array([part.needs_labels for part in parts])
    weights = choices[-1] * ~by_graph
    if not (by_graph.any() and weights[learns].any()):
        return choices
    weights[learns] *= choices[-1, learns].sum() / weights[learns].sum()
    return np.vstack([choices, weights])


def _validated(
    context: Context,
    parts: Sequence[Evidence],
    examples: Examples,
    choices: np.ndarray,
    biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the weights and biases among the classes that have labelled rows."""
    given = context.given
    seen, codes = np.unique(given.codes, return_inverse=True)
    if len(seen) < 2:
        return choices[0], biases
    # Every fold takes rows from all classes alike. Leaving out one row at a time would
    # weaken only the true class, which at two labels a class halves its score.
    folds = deal_folds(given.codes, N_FOLDS, restart=True)
    folds[np.isin(given.codes, examples.codes[len(folds) :]) & (folds < 0)] = 0
    scores = np.stack([part.held_out_scores(examples, folds) for part in parts])
    # Where only the first labels of a class are in play, they stand for the rest.
    shares = context.class_counts[seen] / np.bincount(codes, given.weights)
    row_weights = given.weights * (shares / shares.max())[codes]
    biases = biases.copy()
    weights, biases[seen] = fit_weights(
        scores[:, :, seen], codes, row_weights, choices, biases[seen]
    )
    return weights, biases


def prototypes(context: Context, logits: np.ndarray) -> Examples:
    """Self-training: return each class's mean of the surest pool rows predicted for it.

    It fills out a class that has two labels or none. The number of rows follows the
    predictions, so a small class is not padded with rows of the others.
    """
    order = np.argsort(-log_softmax(logits, axis=1).max(axis=1), kind="stable")
    order = order[np.ptp(logits, axis=1)[order] > 1e-3]  # a tie is no prediction
    codes = logits.argmax(axis=1)[order]
    counts = np.ceil(_PROTOTYPE_SHARE * np.bincount(codes))[codes]
    chosen = rank_within_class(codes) < counts
    found, members = np.unique(codes[chosen], return_inverse=True)
    mixing = sparse.csr_matrix(
        (1 / counts[chosen], (members, context.pool[order[chosen]])),
        shape=(len(found), len(context.positions)),
        dtype=np.float32,
    )
    return Examples(mixing, found, np.full(len(found), _PROTOTYPE_WORTH))
