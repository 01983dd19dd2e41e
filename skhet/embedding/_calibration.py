"""Eq. 1 only ranks, so one more number must say how sure to be of the scores."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from skhet._constants import SMOOTHING
from skhet.data._labels import deal_folds
from skhet.embedding._network import Network
from skhet.embedding._training_set import TrainingSet
from skhet.evidence._gate import log_loss
from skhet.preparation._features import sample_rows

_N_FOLDS = 4
_ENOUGH_HELD_OUT = 200
_MAX_ROWS = 2000
# Before any held-out row is seen, these are the log odds of a training row's class.
_TRAINING_LOGIT_GAP = 3.0


def match_pseudo_labels(network: Network, training: TrainingSet) -> float:
    """Return the factor on the scores that best gives the pseudo-labels."""
    rows = training.take(sample_rows(len(training.weights), _MAX_ROWS))
    scores = network.scores(network.target, rows.inputs)
    return _best_factor(scores, rows.proba, network.target.are_tags, 1 / SMOOTHING)


def match_held_out(
    network: Network,
    training: TrainingSet,
    train: Callable[[TrainingSet], Network],
    margin: float,
) -> float:
    """Return the factor that suits labelled rows, scored by networks that lack them."""
    are_tags, codes = network.target.are_tags, training.proba.argmax(axis=1)
    scores = network.scores(network.target, training.inputs)
    gaps = abs(scores) if are_tags else np.diff(np.sort(scores, axis=1)[:, -2:])
    guess = _TRAINING_LOGIT_GAP + (0 if are_tags else np.log(scores.shape[1] - 1))
    guess /= max(float(gaps.mean()), margin)

    folds, tested = (
        deal_folds(codes, _N_FOLDS, restart=True),
        np.zeros(len(codes), bool),
    )
    for fold in np.unique(folds[folds >= 0]):
        rest = training.take(np.flatnonzero(folds != fold))
        if tested.sum() >= _ENOUGH_HELD_OUT or not rest.weights.any():
            break
        own = train(rest)
        scores[folds == fold] = own.scores(own.target, training.inputs[folds == fold])
        tested |= folds == fold
    return _best_factor(scores[tested], training.proba[tested], are_tags, guess)


def _best_factor(
    scores: np.ndarray, proba: np.ndarray, are_tags: bool, guess: float
) -> float:
    """Minimise the log loss, with a standard normal prior on log(factor / guess)."""

    def penalised_loss(log_ratio: float) -> float:
        logits = guess * np.exp(log_ratio) * scores
        return log_ratio**2 / 2 + log_loss(logits, proba, are_tags).sum()

    return float(guess * np.exp(minimize_scalar(penalised_loss, bounds=(-6, 6)).x))
