"""Calibration: from the network's scores, which Eq. 1 only ranks, to logits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from skhet._constants import SMOOTHING
from skhet._records import saved_as
from skhet.network._network import Network
from skhet.network._training_set import TrainingSet
from skhet.target._family import Family
from skhet.target._folds import deal_folds

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 200
# Before any held-out row is seen, these are the log odds of a training row's class.
_TRAINING_LOGIT_GAP = 3.0
# The fitted factor lies within this of its prior mean, as a natural logarithm.
_MAX_LOG_RATIO = 6


@saved_as("calibration", "inverse_temperature", "offset")
@dataclass(frozen=True)
class Calibration:
    """The map from scores s to logits, ``inverse_temperature * s + offset``.

    A tag is predicted where s > 0, so `offset` is the logit of the tags' threshold.
    """

    inverse_temperature: float
    offset: float = 0.0

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Return the logits of rows with these scores."""
        return self.inverse_temperature * scores + self.offset


def match_pseudo_labels(
    scores: np.ndarray, proba: np.ndarray, family: Family
) -> Calibration:
    """Return the factor on the scores that best gives the pseudo-labels `proba`."""
    return _best_factor(scores, proba, family, 1 / SMOOTHING)


def match_with_offset(
    scores: np.ndarray, proba: np.ndarray, family: Family
) -> Calibration:
    """Fit an offset too, for a network that was trained on shifted logits.

    This is Platt scaling. It makes the mean probability that of `proba`.
    """

    def calibration(point: np.ndarray) -> Calibration:
        log_ratio, offset = point
        return Calibration(float(np.exp(log_ratio) / SMOOTHING), float(offset))

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_ratio, offset = point
        logits = calibration(point).logits(scores)
        loss = family.log_loss(logits, proba).sum() + log_ratio**2 / 2
        errors = family.probabilities(logits) - proba
        gradient = [np.vdot(errors, logits - offset) + log_ratio, errors.sum()]
        return loss, np.array(gradient)

    bounds = [(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)] * 2
    optimum = minimize(loss_and_gradient, np.zeros(2), jac=True, bounds=bounds)
    return calibration(optimum.x)


def match_held_out(
    network: Network,
    training: TrainingSet,
    train: Callable[[TrainingSet], Network],
    margin: float,
) -> Calibration:
    """Return the factor that best fits the labels, on cross-validated scores."""
    scores = network.scores(network.target, training.inputs)
    prior_factor = _prior_factor(scores, training.family, margin)
    folds = deal_folds(training.proba.argmax(axis=1), _N_FOLDS, restart=True)
    is_tested = np.zeros(len(folds), dtype=bool)
    for fold in np.unique(folds[folds >= 0]):
        in_fold = folds == fold
        rest = training.take(np.flatnonzero(~in_fold))
        if is_tested.sum() >= _ENOUGH_HELD_OUT or not rest.weights.any():
            break
        without = train(rest)
        scores[in_fold] = without.scores(without.target, training.inputs[in_fold])
        is_tested |= in_fold
    proba = training.proba[is_tested]
    return _best_factor(scores[is_tested], proba, training.family, prior_factor)


def _prior_factor(scores: np.ndarray, family: Family, margin: float) -> float:
    """Return the factor that gives a row's label fixed odds over its rivals."""
    undecided = family.probabilities(np.zeros(scores.shape[1]))
    log_n_rivals = np.log(1 / undecided[0] - 1)
    lead = max(float(family.leads(scores).mean()), margin)
    return (_TRAINING_LOGIT_GAP + log_n_rivals) / lead


def _best_factor(
    scores: np.ndarray, proba: np.ndarray, family: Family, prior_factor: float
) -> Calibration:
    """Minimise the log loss, with a standard normal prior on log(factor / prior)."""

    def penalised_loss(log_ratio: float) -> float:
        logits = prior_factor * np.exp(log_ratio) * scores
        return log_ratio**2 / 2 + family.log_loss(logits, proba).sum()

    optimum = minimize_scalar(penalised_loss, bounds=(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))
    return Calibration(float(prior_factor * np.exp(optimum.x)))
