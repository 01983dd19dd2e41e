"""The gate: from statistics of the experts to their weights. All of it is arrays.

Each expert gets five numbers, one for each of HEADS, that are linear in its statistics.
With ``share = softmax(weight)`` over the experts and ``mean(x) = share @ x``::

    logits = exp(mean(sharpness)) * sum(share * (scores + keep_means * means))
             + prior + mean(prior_power) * (prior - its mean) + mean(tag_bias)
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from skhet._constants import ADJUSTMENT_SPREAD, TAG_LEAN

HEADS = ("weight", "sharpness", "keep means", "prior power", "tag bias")
_BOUND = 4.0


class Weights(NamedTuple):
    """The logits are ``experts @ scores + biases``."""

    experts: np.ndarray
    biases: np.ndarray


@cache
def load_gate() -> dict[str, list[float]]:
    """Return the coefficients of each term, in the order of HEADS."""
    return json.loads(resources.files(__package__).joinpath("gate.json").read_bytes())


def gate_terms(
    kinds: Sequence[Sequence[str]],
    task: Mapping[str, np.ndarray],
    statistics: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Return each term's value for each expert.

    All experts share the coefficients of the task's and their own statistics. A kind
    has coefficients of its own for the task's.
    """
    # The outputs are exponents, so they must not be extrapolated far.
    statistics = {k: own.clip(-_BOUND, _BOUND) for k, own in statistics.items()}
    terms = {**task, **statistics}
    for name, values in statistics.items():
        terms[f"{name} x labels a class"] = values * task["labels a class"]
    for kind in dict.fromkeys(kind for own in kinds for kind in own):
        is_kind = np.array([kind in own for own in kinds])
        terms |= {f"{kind}: {name}": is_kind * values for name, values in task.items()}
    return terms


def gate_outputs(
    terms: Mapping[str, np.ndarray], gate: Mapping[str, list[float]]
) -> np.ndarray:
    """Return each expert's outputs. A term that the gate lacks counts for nothing."""
    outputs = np.zeros((len(terms["constant"]), len(HEADS)))
    for name in filter(gate.__contains__, terms):
        outputs[:, : len(gate[name])] += np.outer(terms[name], gate[name])
    outputs[:, HEADS.index("tag bias")] *= terms["tags"]
    return outputs


def gate_weights(outputs: np.ndarray, means: np.ndarray, prior: np.ndarray) -> Weights:
    """Turn the gate's outputs, of shape (n_experts, len(HEADS)), into weights."""
    shares = softmax(outputs[:, 0])
    _, sharpness, _, power, tag_bias = shares @ outputs
    experts = np.exp(sharpness) * shares
    biases = (experts * outputs[:, 2]) @ means + power * (prior - prior.mean())
    return Weights(experts, biases + prior + tag_bias)


def probabilities(logits: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return each class's probability, or each tag's own."""
    return expit(logits) if are_tags else softmax(logits, axis=-1)


def tag_lean(logits: np.ndarray) -> float:
    """Return what moves the threshold of tags to half the F1 score that they expect.

    That threshold maximises F1 (Lipton et al., 2014). Where little is known it would
    give every row every tag, so no more are given than the rows are expected to have.
    """
    proba = expit(logits)
    least = np.quantile(proba, 1 - proba.mean()).clip(expit(-TAG_LEAN), 0.5)
    threshold = least
    for _ in range(3):
        is_chosen = proba > threshold
        half = proba[is_chosen].sum() / (proba.sum() + is_chosen.sum() + 1e-9)
        threshold = max(half, least)
    return float(-logit(threshold))


def log_loss(logits: np.ndarray, truth: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return each row's cross-entropy. The last axis is that of the classes."""
    if are_tags:
        return (np.logaddexp(0, logits) - truth * logits).sum(axis=-1)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=-1)) - (truth * shifted).sum(axis=-1)


def adjustment_loss(
    parameters: np.ndarray,
    start: Weights,
    scores: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray,
    are_tags: bool,
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior of an adjustment, and its gradient."""
    experts, biases = _adjusted(parameters, start)
    logits = np.tensordot(experts, scores, axes=1) + biases
    residuals = (probabilities(logits, are_tags) - truth) * row_weights[:, None]
    slopes = experts * np.tensordot(scores, residuals, axes=2)
    gradient = ADJUSTMENT_SPREAD * np.r_[slopes.sum(), slopes, residuals.sum(axis=0)]
    loss = row_weights @ log_loss(logits, truth, are_tags)
    return loss + parameters @ parameters / 2, gradient + parameters


def _adjusted(parameters: np.ndarray, start: Weights) -> Weights:
    """The parameters are standard normal: for all weights, for each, for each bias."""
    common, own, shifts = np.split(
        ADJUSTMENT_SPREAD * parameters, [1, 1 + len(start.experts)]
    )
    return Weights(start.experts * np.exp(common + own), start.biases + shifts)


def adjust(
    start: Weights,
    scores: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray,
    are_tags: bool,
) -> Weights:
    """Move the gate's weights as far as the task's own held-out rows bear out."""
    result = minimize(
        adjustment_loss,
        np.zeros(1 + len(start.experts) + len(start.biases)),
        args=(start, scores.astype(float), truth, row_weights, are_tags),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-9, "maxiter": 40},
    )
    return _adjusted(result.x, start)
