"""Evidence from weak labels: a row's own guesses, and learners that the others teach.

The functions of `_confusions` get one problem of all the classes, or for each tag a
problem of two: a row lacks it or has it.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln, softmax

from skhet.evidence._confusions import fit_confusions, guess_logits, information
from skhet.evidence._credence import (
    MAX_TESTED_ROWS,
    MIN_TESTED_ROWS,
    credence,
    cross_fitted,
    cross_predicted,
    log_odds_of_real,
)
from skhet.evidence._experts import Expert, Scorer, fixed_expert, learners, spread
from skhet.evidence._gate import Weights, adjust, probabilities
from skhet.evidence._task import Labels, Task
from skhet.preparation._features import sample_rows
from skhet.target._family import Family

# One expert stands for all the learners, so it claims more than any of them.
_TRUST = 2.5
# Below this the learners have found nothing but noise.
_LEAST_BELIEF = 0.01
# A row teaches if its guesses say this share of what the most telling ones do.
_LEAST_NEWS = 0.1
# How many labels a class the guesses may be worth, in showing the classes' sizes.
_VOTES_WORTHS = (0, 10, 30, 100)


def guess_experts(task: Task) -> list[Expert]:
    """Return two experts: a row's own guesses, and a model of other rows' guesses."""
    if task.labels.guesses is None:
        return []
    codes, are_tags = task.labels.guesses[:, task.positions], task.are_tags
    soundness = _soundness(task, codes)

    def fit(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Return each problem's class shares and confusions."""
        truth, rows = _by_problem(labels.indicators, are_tags), labels.rows.indices
        shares = class_shares(codes[..., soundness > 0.5], truth, are_tags)
        problems = zip(codes, shares, truth, strict=True)
        found = [fit_confusions(g, p, rows, y, soundness) for g, p, y in problems]
        return shares, np.array(found, dtype=np.float32)

    shares, confusions = fit(task.given)
    prior, own = (
        _as_logits(np.log(shares), are_tags),
        own_logits(confusions, codes, are_tags),
    )
    proba = probabilities(prior + own, are_tags).astype(np.float32)
    news = abs(proba - probabilities(prior, are_tags)).sum(axis=1)
    news *= task.labels.target.weights[task.positions] > 0
    rows = np.flatnonzero(news > max(_LEAST_NEWS * news.max(), 1e-3))
    if len(rows) < 3:
        return []
    # The labels shape these targets only through the confusions, so they are not held
    # out again when the gate judges the result.
    scores = np.array(
        [cross_fitted(task, e, rows, proba[rows]) for e in learners(task)]
    )
    start = Weights(np.full(len(scores), 1 / len(scores)), prior)
    weights = adjust(start, scores[:, rows], proba[rows], np.ones(len(rows)), are_tags)
    logits = np.tensordot(weights.experts, scores, axes=1)
    belief = credence(log_odds_of_real(logits[rows], proba[rows], are_fitted=True))

    def fit_own(labels: Labels) -> Scorer:
        scores = own_logits(fit(labels)[1], codes, are_tags)
        return lambda mixing: mixing @ scores

    worths = np.sum(list(map(information, confusions, shares)), axis=0) + 1e-9
    keys = dict(zip(task.labels.guessers, worths / worths.sum(), strict=True))
    view, votes = task.main_view, (logits + weights.biases).astype(np.float32)
    # Guesses whose log likelihoods vary more tell more, so they get more trust.
    claim = (max(spread(own - own.mean(axis=0), are_tags), 1e-3) * belief) ** 0.5
    fields: Any = {"view": view, "keys": keys, "is_zero_shot": True}
    experts = [
        Expert(
            ("own guesses",), fit=fit_own, trust=claim, confusions=confusions, **fields
        )
    ]
    if belief > _LEAST_BELIEF:
        experts.append(
            fixed_expert(("guesses",), votes, trust=_TRUST * belief, **fields)
        )
    return experts


def _soundness(task: Task, codes: np.ndarray) -> np.ndarray:
    """Return about 1 for each guesser, or about 0 for one that only adds noise.

    EM would take such a guesser to be as skilled as the best. It shows itself in that
    neither the features, nor the other guessers, nor the labels predict its guesses.
    """
    if codes.shape[2] == 1 or codes.shape[1] < MIN_TESTED_ROWS:
        return np.ones(codes.shape[2])
    n_options = 2 if task.are_tags else task.n_classes
    speaks = n_options > codes.min(axis=0).T
    # Each guesser's guesses as indicators, of shape (n_rows, n_classes).
    said = np.equal(codes.T, 1 if task.are_tags else range(n_options)).astype("f4")
    rows = sample_rows(codes.shape[1], MAX_TESTED_ROWS)
    learnt = cross_predicted(task, rows, np.hstack(said[:, rows]))
    total, odds = said.sum(axis=0), []
    for own, found, made in zip(
        said, np.hsplit(learnt, len(said)), speaks, strict=True
    ):
        tested, known = rows[made[rows]], made[task.labelled]
        truth = task.given.indicators[known]
        odds.append(
            log_odds_of_real(found[tested], own[tested], are_fitted=True)
            + log_odds_of_real((total - own)[made], own[made], are_fitted=False)
            + log_odds_of_real(truth, own[task.labelled[known]], are_fitted=False)
        )
    return np.exp(np.minimum(odds, 0) - min(max(odds), 0))


def own_logits(confusions: np.ndarray, codes: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return what the rows' own guesses add to their logits."""
    return _as_logits(np.array(list(map(guess_logits, confusions, codes))), are_tags)


def _as_logits(by_problem: np.ndarray, are_tags: bool) -> np.ndarray:
    return np.diff(by_problem)[..., 0].T if are_tags else by_problem[0]


def _by_problem(truth: np.ndarray, are_tags: bool) -> np.ndarray:
    return np.stack([1 - truth.T, truth.T], axis=2) if are_tags else truth[None]


def class_shares(codes: np.ndarray, truth: np.ndarray, are_tags: bool) -> np.ndarray:
    """Return each problem's shares of the classes, by the labels and the guesses."""
    n_classes = truth.shape[2]
    votes = np.stack([(codes == c).sum(axis=2) for c in range(n_classes)], axis=2)
    rates = (votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)).mean(axis=1)
    if n_classes == 2:
        # A rule that finds one of two classes leaves the other rows to the other.
        is_rule = np.count_nonzero(rates, axis=1, keepdims=True) == 1
        rates += is_rule * (rates == 0) * (1 - rates.sum(axis=1, keepdims=True))
    # Guesses that cover few rows are a poor guide to the classes' sizes.
    rates *= n_classes * rates.sum(axis=1, keepdims=True)
    counts, least = truth.sum(axis=1), [1, 1 / len(codes)] if are_tags else 1
    priors = np.multiply.outer(_VOTES_WORTHS, rates) + least
    # The Dirichlet-multinomial likelihood of the labels tells if the votes are biased.
    fits = _log_beta(priors + counts) - _log_beta(priors)
    shares = (priors + counts) / (priors + counts).sum(axis=2, keepdims=True)
    return (softmax(fits, axis=0)[:, :, None] * shares).sum(axis=0)


def _log_beta(sizes: np.ndarray) -> np.ndarray:
    return gammaln(sizes).sum(axis=-1) - gammaln(sizes.sum(axis=-1))


def logits_of_guesses(
    confusions: np.ndarray, codes: np.ndarray, family: Family
) -> np.ndarray:
    """Return what the rows' own guesses add to their logits."""
    return own_logits(confusions, codes, not family.is_exclusive)
