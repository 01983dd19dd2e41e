"""The gate: from statistics of the experts to their weights, in array functions.

Each expert gets six numbers, one for each of HEADS, that are linear in its statistics.
With ``share = softmax(weight)`` over the experts and ``mean(x) = share @ x``::

    opinion = scores + keep_means * means + keep_leaning * leaning
    logits = exp(mean(sharpness)) * sum(share * opinion)
             + prior + mean(prior_power) * (prior - its mean) + mean(tag_bias)
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from skhet._constants import ADJUSTMENT_SPREAD
from skhet.evidence._opinions import Opinions
from skhet.target._family import Family

HEADS = ("weight", "sharpness", "keep means", "keep leaning", "prior power", "tag bias")
_MAX_STATISTIC = 4.0


class Blend(NamedTuple):
    """A weight for each expert, and a bias for each class."""

    weights: np.ndarray
    biases: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Blend scores of shape (n_experts, n_rows, n_classes)."""
        return np.tensordot(self.weights, scores, axes=1) + self.biases


@cache
def load_gate() -> dict[str, list[float]]:
    """Return the coefficients of each term, in the order of HEADS."""
    return json.loads(resources.files(__package__).joinpath("gate.json").read_bytes())


def gate_terms(
    experts_kinds: Sequence[Sequence[str]],
    of_task: Mapping[str, np.ndarray],
    of_experts: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Return each term's value for each expert.

    All experts share the coefficients of the task's and their own statistics. A kind
    has coefficients of its own for the task's.
    """
    terms = dict(of_task)
    for name, values in of_experts.items():
        # The outputs are exponents, so they must not be extrapolated far.
        terms[name] = values.clip(-_MAX_STATISTIC, _MAX_STATISTIC)
    for name in of_experts:
        terms[f"{name} x labels a class"] = terms[name] * of_task["labels a class"]
    for kind in dict.fromkeys(kind for kinds in experts_kinds for kind in kinds):
        is_kind = np.array([kind in kinds for kinds in experts_kinds])
        for name, values in of_task.items():
            terms[f"{kind}: {name}"] = is_kind * values
    return terms


def trait_terms(
    traits: Mapping[str, np.ndarray], terms: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return further terms for the experts that have a trait, given as a mask.

    A trait has coefficients of its own for those `terms` that all kinds share.
    """
    shared = {name: values for name, values in terms.items() if ":" not in name}
    return {
        f"[{trait}] {name}": has_trait * values
        for trait, has_trait in traits.items()
        for name, values in shared.items()
    }


def gate_outputs(
    terms: Mapping[str, np.ndarray], gate: Mapping[str, list[float]]
) -> np.ndarray:
    """Return each expert's outputs. A term that the gate lacks counts for nothing."""
    outputs = np.zeros((len(terms["constant"]), len(HEADS)))
    for name, values in terms.items():
        if name in gate:
            outputs[:, : len(gate[name])] += np.outer(values, gate[name])
    outputs[:, HEADS.index("tag bias")] *= terms["tags"]
    return outputs


def gate_blend(outputs: np.ndarray, opinions: Opinions) -> Blend:
    """Turn the gate's outputs, of shape (n_experts, len(HEADS)), into weights."""
    shares = softmax(outputs[:, HEADS.index("weight")])
    _, sharpness, _, _, prior_power, tag_bias = shares @ outputs
    weights = np.exp(sharpness) * shares
    prior = opinions.prior
    biases = prior + prior_power * (prior - prior.mean()) + tag_bias
    biases += (weights * outputs[:, HEADS.index("keep means")]) @ opinions.means
    biases += (weights * outputs[:, HEADS.index("keep leaning")]) @ opinions.leanings
    return Blend(weights, biases)


def adjust_blend(
    start: Blend,
    scores: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray,
    family: Family,
) -> Blend:
    """Move the gate's weights as far as the task's own held-out rows bear out."""
    result = minimize(
        adjustment_loss,
        np.zeros(1 + len(start.weights) + len(start.biases)),
        args=(start, scores.astype(float), truth, row_weights, family),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-9, "maxiter": 40},
    )
    return _adjusted(result.x, start)


def adjustment_loss(
    parameters: np.ndarray,
    start: Blend,
    scores: np.ndarray,
    truth: np.ndarray,
    row_weights: np.ndarray,
    family: Family,
) -> tuple[float, np.ndarray]:
    """Return ``log loss + |parameters|**2 / 2``, and its gradient.

    That is the negative log posterior of an adjustment.
    """
    blend = _adjusted(parameters, start)
    logits = blend.logits(scores)
    loss = row_weights @ family.log_loss(logits, truth)
    residuals = (family.probabilities(logits) - truth) * row_weights[:, None]
    slopes = blend.weights * np.tensordot(scores, residuals, axes=2)
    gradient = ADJUSTMENT_SPREAD * np.r_[slopes.sum(), slopes, residuals.sum(axis=0)]
    return loss + parameters @ parameters / 2, gradient + parameters


def _adjusted(parameters: np.ndarray, start: Blend) -> Blend:
    """Return `start` with its weights rescaled and its biases shifted.

    `parameters` holds a log factor for all weights, one for each weight, and a shift
    for each bias, all in units of ADJUSTMENT_SPREAD.
    """
    changes = ADJUSTMENT_SPREAD * parameters
    common, individual, shifts = np.split(changes, [1, 1 + len(start.weights)])
    return Blend(start.weights * np.exp(common + individual), start.biases + shifts)
