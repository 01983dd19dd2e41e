"""Weighing any evidence for tags, by one logistic model that all tags share.

A tag has too few labels to set its own threshold. So each kind's scores are
standardised a tag at a time, and the tag's frequency says how high they must be.
"""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from skhet.evidence._base import Evidence
from skhet.evidence._combiner import PseudoLabels, has_zero_shot
from skhet.evidence._context import Context, Examples
from skhet.preparation._columns import ColumnMap

# Before any label is seen: a row's tags, and how many labels of a tag that is worth,
_TAGS_PER_ROW = 1.5
_PSEUDO_COUNT = 0.5
# the sum of the weights, and the factor on the log odds of a tag's frequency.
_TOTAL_WEIGHT = 2.5
_FREQUENCY_WEIGHT = 1.4
# The standard deviation of the common bias, and of a weight relative to its default.
_SPREAD = 0.5
# The share of a tag's expected rows that make its prototype, and its worth in labels.
_PROTOTYPE_SHARE = 0.2
_PROTOTYPE_WORTH = 1.0
# Names and sources speak through the prototypes too, so their own weights are cut.
_ZERO_SHOT_DISCOUNT = 0.3


def combine_tags(
    context: Context, evidence: Mapping[str, Sequence[Evidence]]
) -> PseudoLabels:
    """As `combine`, with logits that are each tag's own log odds."""
    parts = [part for group in evidence.values() for part in group]
    keys = np.array([key for key, group in evidence.items() for _ in group])
    n_labelled = len(context.labelled)
    has_pool = context.uses_graph or has_zero_shot(parts) or not n_labelled
    pool = context.pool if has_pool else context.pool[:0]
    tags = context.labels.target.indicators(context.positions[context.labelled])
    frequencies = _frequencies(context)

    scores = _standardised_scores(context, parts, tags, frequencies)
    defaults = np.array([part.default_weight for part in parts])
    defaults *= scores.any(axis=(1, 2))
    defaults[[not part.needs_labels for part in parts]] *= _ZERO_SHOT_DISCOUNT
    weights, biases = fit_tag_weights(
        scores[:, :n_labelled],
        tags,
        context.given.weights,
        defaults * _TOTAL_WEIGHT / (defaults.sum() or 1.0),
        _FREQUENCY_WEIGHT * logit(frequencies),
    )
    logits = np.tensordot(weights, scores[:, n_labelled:], axes=1) + biases
    return PseudoLabels(
        rows=context.positions[pool],
        logits=logits[: len(pool)],
        prior=_prior(context, parts, weights, biases),
        space=context.space,
        weights={key: float(weights[keys == key].sum()) for key in evidence},
    )


def _frequencies(context: Context) -> np.ndarray:
    """Return the share of the rows that each tag is expected to have."""
    target = context.labels.target
    guess = _TAGS_PER_ROW / (context.n_classes + _TAGS_PER_ROW)
    n_rows = target.weights[target.labelled].sum()
    return (context.class_counts + _PSEUDO_COUNT) / (n_rows + _PSEUDO_COUNT / guess)


def _standardised_scores(
    context: Context,
    parts: Sequence[Evidence],
    tags: np.ndarray,
    frequencies: np.ndarray,
) -> np.ndarray:
    """Return each part's scores of the labelled rows, held out, and of the pool."""
    n_rows = len(tags) + len(context.pool)
    scores = np.zeros((len(parts), n_rows, context.n_classes), dtype=np.float32)
    examples, targets = context.given, tags - tags.sum(axis=0) / max(len(tags), 1)

    def fill(*, needs_labels: bool) -> None:
        for own, part in zip(scores, parts, strict=True):
            is_due = part.needs_labels == needs_labels and part.default_weight > 0
            if is_due and (found := part.tag_scores(examples, targets)) is not None:
                own[:] = (found - found.mean(axis=0)) / _deviations(found)

    fill(needs_labels=False)
    if context.pool.size:
        # What learns then starts from the rows that the names and sources found.
        weights = [part.default_weight for part in parts]
        first = np.tensordot(weights, scores[:, len(tags) :], axes=1)
        added = _prototypes(context, first, frequencies)
        examples = examples.extended(added)
        own_tags = np.eye(context.n_classes)[added.codes]
        targets = np.vstack([targets, own_tags - frequencies])
    if len(targets):
        fill(needs_labels=True)
    return scores


def _deviations(scores: np.ndarray) -> np.ndarray:
    """Return each column's, or for a constant one infinity, so that it has no say."""
    deviations = scores.std(axis=0)
    return np.where(deviations > 1e-6, deviations, np.inf)


def _prototypes(
    context: Context, scores: np.ndarray, frequencies: np.ndarray
) -> Examples:
    """Return, for each tag that has scores, the mean of its best rows of the pool."""
    found = np.flatnonzero(np.ptp(scores, axis=0) > 0)
    counts = np.ceil(_PROTOTYPE_SHARE * frequencies[found] * len(scores))
    order = np.argsort(-scores[:, found], axis=0, kind="stable")
    ranks, members = np.nonzero(np.arange(len(scores))[:, None] < counts)
    mixing = sparse.csr_matrix(
        (1 / counts[members], (members, context.pool[order[ranks, members]])),
        shape=(len(found), len(context.positions)),
        dtype=np.float32,
    )
    return Examples(mixing, found, np.full(len(found), _PROTOTYPE_WORTH))


def _prior(
    context: Context, parts: Sequence[Evidence], weights: np.ndarray, biases: np.ndarray
) -> ColumnMap | None:
    """Return the logits of the evidence that needs no label."""
    defaults = np.array([(not p.needs_labels) * p.default_weight for p in parts])
    if not defaults.any():
        return None
    # For a tag with no example, it takes over the weight of the rest.
    alone = defaults * max(weights.sum(), _TOTAL_WEIGHT) / defaults.sum()
    by_tag = np.where(context.class_counts > 0, weights[:, None], alone[:, None])
    maps = []
    for part, own in zip(parts, by_tag, strict=True):
        if (votes := part.column_map) is not None:
            scores = votes(context.data.sample_columns)
            centred = votes.shifted(-scores.mean(axis=0))
            maps.append(centred * (own / _deviations(scores)))
    return reduce(operator.add, maps).shifted(biases)


def penalised_tag_loss(
    parameters: np.ndarray, terms: np.ndarray, tags: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior of the parameters, and its gradient.

    `terms` has shape (n_terms, n_rows, n_tags). The standard normal parameters give
    a factor on each term, and then a bias.
    """
    factors = 1 + _SPREAD * parameters[:-1]
    logits = np.tensordot(factors, terms, axes=1) + _SPREAD * parameters[-1]
    loss = weights @ (np.logaddexp(0, logits) - tags * logits).sum(axis=1)
    residual = (expit(logits) - tags) * weights[:, None]
    slopes = np.append(np.tensordot(terms, residual, axes=2), residual.sum())
    return loss + parameters @ parameters / 2, _SPREAD * slopes + parameters


def fit_tag_weights(
    scores: np.ndarray,
    tags: np.ndarray,
    weights: np.ndarray,
    default_weights: np.ndarray,
    default_biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_weights`. The biases change only by a common factor and shift."""
    biases = np.broadcast_to(default_biases, (1, *tags.shape))
    terms = np.concatenate([scores * default_weights[:, None, None], biases])
    result = minimize(
        penalised_tag_loss,
        np.zeros(len(terms) + 1),
        args=(terms, tags, weights),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-1 / _SPREAD, None)] * len(terms) + [(None, None)],
    )
    factors, shift = 1 + _SPREAD * result.x[:-1], _SPREAD * result.x[-1]
    return factors[:-1] * default_weights, factors[-1] * default_biases + shift
