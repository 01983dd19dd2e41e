"""Evidence from weak labels: the learners again, taught by the guesses.

The functions of `_confusions` get one problem of all the classes, or for each tag a
problem of two: a row lacks it or has it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax, logit, logsumexp, softmax

from skhet.evidence._confusions import fit_confusions, guess_logits, information
from skhet.evidence._credence import N_FOLDS, credence, cross_fitted, log_odds_of_real
from skhet.evidence._experts import Expert, learners
from skhet.evidence._gate import Weights, adjust, probabilities
from skhet.evidence._task import Task
from skhet.evidence._votes import _constant, spread

# The key of the one expert, which `evidence_weights_` splits among the guessers.
GUESSES = "\0guesses"
# The one expert stands for all the learners, so it claims more than any of them.
_TRUST = 2.5
# A row teaches if its guesses say this share of what the most telling ones do.
_LEAST_NEWS = 0.1
# How many labels a class the guesses may be worth, in showing the classes' sizes.
_VOTES_WORTHS = (0, 10, 30, 100)
# Those on the logits among which the guesses choose.
_FACTORS = 2 ** np.arange(-2, 2.5, 0.5)


class Guessed(NamedTuple):
    """What the guesses add once the gate has weighed the experts."""

    logits: np.ndarray  # for each of the task's rows
    confusions: np.ndarray  # of each problem
    shares: dict[str, float]  # of each guesser in the expert's weight


def guess_experts(task: Task) -> list[Expert]:
    """Return the learners' joint opinion, in which no row's own guess has a part."""
    if task.labels.guesses is None:
        return []
    codes, shares = task.labels.guesses[:, task.positions], _class_shares(task)
    prior = _as_logits(np.log(shares), task.are_tags)
    flat = np.tile(prior, (len(task.positions), 1))
    own = own_logits(
        np.multiply(*_confusions(task, flat, shares)), codes, task.are_tags
    )
    proba = probabilities(prior + own, task.are_tags).astype(np.float32)
    news = abs(proba - probabilities(prior, task.are_tags)).sum(axis=1)
    news *= task.labels.target.weights[task.positions] > 0
    rows = np.flatnonzero(news > max(_LEAST_NEWS * news.max(), 1e-3))
    if len(rows) < N_FOLDS:
        return []
    scores = np.array(
        [cross_fitted(task, e, rows, proba[rows]) for e in learners(task)]
    )
    start = Weights(np.full(len(scores), 1 / len(scores)), prior)
    weights = adjust(
        start, scores[:, rows], proba[rows], np.ones(len(rows)), task.are_tags
    )
    logits = np.tensordot(weights.experts, scores, axes=1)
    trust = _TRUST * credence(
        log_odds_of_real(logits[rows], proba[rows], are_fitted=True)
    )
    votes = (logits + weights.biases) / (spread(logits, task.are_tags) or np.inf)
    view, fit = max(task.views, key=lambda v: v.share), _constant(votes.astype("f4"))
    return [
        Expert(
            ("classifier", "vote"),
            view,
            fit,
            GUESSES,
            is_zero_shot=True,
            learns=False,
            trust=trust,
        )
    ]


def weigh_guesses(task: Task, experts: list[Expert], logits: np.ndarray) -> Guessed:
    """Judge the guessers again, now also by the `logits` of the task's rows."""
    assert task.labels.guesses is not None
    codes, shares = task.labels.guesses[:, task.positions], _class_shares(task)
    prior = _as_logits(np.log(shares), task.are_tags)

    belief = sum(e.trust for e in experts if e.key == GUESSES) / _TRUST
    first = _confusions(task, np.tile(prior, (len(logits), 1)), shares)
    own = np.array(list(map(guess_logits, np.multiply(*first), codes)))

    def scaled(factor: float) -> np.ndarray:
        return factor * logits + _shifts_to(prior, factor * logits, task.are_tags)

    def likelihood(factor: float) -> float:
        known = _by_problem(scaled(factor), task.are_tags, 0 * logits)
        return logsumexp(log_softmax(known, axis=2) + own, axis=2).sum()

    # The guesses calibrate the logits, or EM would blame their errors on the guessers.
    # Guesses that look random may not, unless nothing else is known.
    is_alone = all(e.key == GUESSES for e in experts) and not task.counts.any()
    factor = max(_FACTORS, key=likelihood) ** (1 if is_alone else belief)
    confusions, votes = _confusions(task, scaled(factor), shares)
    worths = votes[..., 0, 0] * list(map(information, confusions, shares))
    worth = worths.sum(axis=0) + 1e-9
    confusions = votes * confusions / factor
    own = own_logits(confusions, codes, task.are_tags)
    return Guessed(
        belief * _shifts_to(prior, logits, task.are_tags) + own,
        confusions,
        dict(zip(task.labels.guessers, worth / worth.sum(), strict=True)),
    )


def _shifts_to(prior: np.ndarray, logits: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return the biases under which the mean probabilities are those of `prior`."""
    shifts = np.zeros(len(prior))
    for _ in range(15):
        means = probabilities(logits + shifts, are_tags).mean(axis=0)
        means = means.clip(1e-6, 1 - 1e-6)
        shifts += prior - (logit(means) if are_tags else np.log(means))
    return shifts


def own_logits(confusions: np.ndarray, codes: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return what the rows' own guesses add to their logits."""
    return _as_logits(np.array(list(map(guess_logits, confusions, codes))), are_tags)


def _as_logits(by_problem: np.ndarray, are_tags: bool) -> np.ndarray:
    return np.diff(by_problem)[..., 0].T if are_tags else by_problem[0]


def _by_problem(values: np.ndarray, are_tags: bool, lacking: np.ndarray) -> np.ndarray:
    return np.stack([lacking.T, values.T], axis=2) if are_tags else values[None]


def _confusions(
    task: Task, logits: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    assert task.labels.guesses is not None
    truth = task.given.indicators
    problems = zip(
        task.labels.guesses[:, task.positions],
        _by_problem(logits, task.are_tags, 0 * logits),
        shares,
        _by_problem(truth, task.are_tags, 1 - truth),
        strict=True,
    )
    fits = [
        fit_confusions(g, known, p, task.labelled, y) for g, known, p, y in problems
    ]
    confusions, votes = map(np.array, zip(*fits, strict=True))
    return confusions, votes


def _class_shares(task: Task) -> np.ndarray:
    """Return each problem's shares by the labels and the rows' votes."""
    assert task.labels.guesses is not None
    codes, truth = task.labels.guesses[:, task.positions], task.given.indicators
    n_classes = 2 if task.are_tags else task.n_classes
    votes = np.stack([(codes == c).sum(axis=2) for c in range(n_classes)], axis=2)
    rates = (votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)).mean(axis=1)
    if task.n_classes == 2 and not task.are_tags and np.count_nonzero(rates) == 1:
        rates[rates == 0] = 1 - rates.sum()  # rules that find one of two classes
    # Rules that cover few rows show more of themselves than of the classes' sizes.
    rates *= n_classes * rates.sum(axis=1, keepdims=True)
    counts = _by_problem(truth, task.are_tags, 1 - truth).sum(axis=1)
    least = [1, 1 / task.n_classes] if task.are_tags else 1
    priors = np.multiply.outer(_VOTES_WORTHS, rates) + least
    # The Dirichlet-multinomial likelihood of the labels tells if the votes are biased.
    fits = _log_beta(priors + counts) - _log_beta(priors)
    shares = (priors + counts) / (priors + counts).sum(axis=2, keepdims=True)
    return (softmax(fits, axis=0)[:, :, None] * shares).sum(axis=0)


def _log_beta(sizes: np.ndarray) -> np.ndarray:
    return gammaln(sizes).sum(axis=-1) - gammaln(sizes.sum(axis=-1))
