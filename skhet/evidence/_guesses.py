"""Evidence from weak labels: each row's own guesses, and learners trained on them.

The guesses are coded by problem, as `Family.split_problems` describes: `codes` has
shape (n_problems, n_rows, n_guessers), and holds an outcome, or the number of outcomes
to abstain.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from skhet.data._rows import sample_rows
from skhet.evidence._confusions import fit_confusions, guess_logits, mutual_information
from skhet.evidence._credence import (
    MAX_TESTED_ROWS,
    MIN_TESTED_ROWS,
    credence,
    cross_fitted,
    cross_predicted,
    log_odds_of_real,
)
from skhet.evidence._experts import Expert, FixedScores, Scorer
from skhet.evidence._gate import Blend, adjust_blend
from skhet.evidence._learners import learning_experts
from skhet.evidence._task import Task, TrainingRows
from skhet.target._family import Family

OWN_GUESSES = "own guesses"
# One expert stands for all the learners, so it claims more than any of them.
_TRUST = 2.5
# Below this the learners have found nothing but noise.
_LEAST_BELIEF = 0.01
# The learners train on a row if its guesses shift its probabilities off the prior by
# this share of the largest such shift.
_LEAST_SHIFT = 0.1
_MIN_TEACHING_ROWS = 3
# The candidate strengths, in labels a class, of the guesses as a prior on class sizes.
_VOTES_WORTHS = (0, 10, 30, 100)


class _GuessModel(NamedTuple):
    """Dawid and Skene's model of each problem."""

    shares: np.ndarray  # (n_problems, n_outcomes)
    confusions: np.ndarray  # (n_problems, n_guessers, n_outcomes, n_outcomes + 1)


def guess_experts(task: Task) -> tuple[list[Expert], np.ndarray | None]:
    """Return the experts of a row's own guesses and of other rows' guesses.

    Also return the guessers' confusions, unless the guesses say nothing.
    """
    if task.labels.guesses is None:
        return [], None
    family = task.family
    codes = task.labels.guesses[:, task.positions]
    soundness = _soundness(task, codes)
    model = _fit_guess_model(task, codes, soundness, task.given)
    prior = family.join_problems(np.log(model.shares))
    own_logits = logits_of_guesses(model.confusions, codes, family)
    proba = family.probabilities(prior + own_logits).astype(np.float32)
    rows = _teaching_rows(task, proba, prior)
    if len(rows) < _MIN_TEACHING_ROWS:
        return [], None
    learnt, belief = _learn_from_guesses(task, rows, proba[rows], prior)

    def fit_own_guesses(training: TrainingRows) -> Scorer:
        scores = own_logits
        if training is not task.given:
            confusions = _fit_guess_model(task, codes, soundness, training).confusions
            scores = logits_of_guesses(confusions, codes, family)
        return lambda mixing: mixing @ scores

    view = task.main_view
    keys = _shares_of_guessers(task, model)
    said = family.guess_indicators(codes[..., soundness > 0.5], task.n_classes)
    finds = np.count_nonzero(said, axis=(0, 1)) > 0
    # Guesses whose log likelihoods vary more tell more, so they get more trust.
    variation = family.root_mean_square(own_logits - own_logits.mean(axis=0))
    trust = (max(variation, 1e-3) * belief) ** 0.5
    experts = [Expert((OWN_GUESSES,), view, fit_own_guesses, keys, finds, trust)]
    if belief > _LEAST_BELIEF:
        fit = FixedScores(learnt)
        experts.append(Expert(("guesses",), view, fit, keys, finds, _TRUST * belief))
    return experts, model.confusions


def logits_of_guesses(
    confusions: np.ndarray, codes: np.ndarray, family: Family
) -> np.ndarray:
    """Return what the rows' own guesses add to their logits."""
    problems = zip(confusions, codes, strict=True)
    log_likelihoods = [guess_logits(tables, guesses) for tables, guesses in problems]
    return family.join_problems(np.array(log_likelihoods))


def _fit_guess_model(
    task: Task, codes: np.ndarray, soundness: np.ndarray, training: TrainingRows
) -> _GuessModel:
    """Estimate the classes' shares and the guessers' confusions, given some labels."""
    truth = task.family.split_problems(training.indicators)
    pseudo_counts = task.family.outcome_pseudo_counts(task.n_classes)
    shares = outcome_shares(codes[..., soundness > 0.5], truth, pseudo_counts)
    labelled = training.mixing.indices
    confusions = [
        fit_confusions(codes[problem], shares[problem], labelled, outcomes, soundness)
        for problem, outcomes in enumerate(truth)
    ]
    return _GuessModel(shares, np.array(confusions, dtype=np.float32))


def _teaching_rows(task: Task, proba: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the rows whose guesses move their probabilities well off the prior."""
    shifts = abs(proba - task.family.probabilities(prior)).sum(axis=1)
    shifts *= task.labels.target.weights[task.positions] > 0
    return np.flatnonzero(shifts > max(_LEAST_SHIFT * shifts.max(), 1e-3))


def _learn_from_guesses(
    task: Task, rows: np.ndarray, proba: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the logits that the learners get from these rows' corrected guesses.

    Also return the credence that they have learnt more than noise.
    """
    # The labels shape these targets only through the confusions, so they are not held
    # out again when the gate judges the result.
    scores = np.array(
        [cross_fitted(task, expert, rows, proba) for expert in learning_experts(task)]
    )
    even = Blend(np.full(len(scores), 1 / len(scores)), prior)
    blend = adjust_blend(even, scores[:, rows], proba, np.ones(len(rows)), task.family)
    logits = blend.logits(scores)
    belief = credence(log_odds_of_real(logits[rows], proba, are_fitted=True))
    return logits.astype(np.float32), belief


def _shares_of_guessers(task: Task, model: _GuessModel) -> dict[str, float]:
    """Share the guesses' weight by how much each guesser tells of the classes."""
    problems = zip(model.confusions, model.shares, strict=True)
    by_problem = [mutual_information(tables, shares) for tables, shares in problems]
    worths = np.sum(by_problem, axis=0) + 1e-9
    return dict(zip(task.labels.guessers, worths / worths.sum(), strict=True))


def _soundness(task: Task, codes: np.ndarray) -> np.ndarray:
    """Return about 1 for each guesser, or about 0 for one that only adds noise.

    EM would take such a guesser to be as skilled as the best. It shows itself in that
    neither the features, nor the other guessers, nor the labels predict its guesses.
    """
    _, n_rows, n_guessers = codes.shape
    if n_guessers == 1 or n_rows < MIN_TESTED_ROWS:
        return np.ones(n_guessers)
    n_outcomes = task.family.split_problems(task.given.indicators).shape[2]
    has_guessed = (codes < n_outcomes).any(axis=0).T
    said = task.family.guess_indicators(codes, task.n_classes).astype(np.float32)
    said_by_all = said.sum(axis=0)
    rows = sample_rows(n_rows, MAX_TESTED_ROWS)
    learnt = cross_predicted(task, rows, np.hstack(list(said[:, rows])))

    odds = np.zeros(n_guessers)
    for i, by_features in enumerate(np.hsplit(learnt, n_guessers)):
        guesses = said[i]
        is_made = has_guessed[i]
        tested = rows[is_made[rows]]
        odds[i] = log_odds_of_real(
            by_features[tested], guesses[tested], are_fitted=True
        )
        by_others = (said_by_all - guesses)[is_made]
        odds[i] += log_odds_of_real(by_others, guesses[is_made], are_fitted=False)
        is_checked = is_made[task.labelled]
        checked = guesses[task.labelled[is_checked]]
        truth = task.given.indicators[is_checked]
        odds[i] += log_odds_of_real(truth, checked, are_fitted=False)
    # Relative to the best guesser, which thus always gets 1.
    return np.exp(np.minimum(odds, 0) - min(odds.max(), 0))


def outcome_shares(
    codes: np.ndarray, truth: np.ndarray, pseudo_counts: np.ndarray
) -> np.ndarray:
    """Return each problem's shares of its outcomes, by the labels and the guesses.

    The guesses' rates are a Dirichlet prior of unknown strength. The likelihood of the
    labels weighs some strengths, and so tells whether the guesses are biased.
    """
    n_outcomes = truth.shape[2]
    votes = np.stack([(codes == i).sum(axis=2) for i in range(n_outcomes)], axis=2)
    rates = (votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)).mean(axis=1)
    if n_outcomes == 2:
        # A rule that finds one of two classes leaves the other rows to the other.
        is_rule = np.count_nonzero(rates, axis=1, keepdims=True) == 1
        rates += is_rule * (rates == 0) * (1 - rates.sum(axis=1, keepdims=True))
    # Guesses that cover few rows are a poor guide to the classes' sizes.
    rates *= n_outcomes * rates.sum(axis=1, keepdims=True)
    priors = np.multiply.outer(_VOTES_WORTHS, rates) + pseudo_counts
    posteriors = priors + truth.sum(axis=1)
    log_likelihoods = _log_beta(posteriors) - _log_beta(priors)
    shares = posteriors / posteriors.sum(axis=2, keepdims=True)
    return (softmax(log_likelihoods, axis=0)[:, :, None] * shares).sum(axis=0)


def _log_beta(sizes: np.ndarray) -> np.ndarray:
    """Return the logarithm of the multivariate beta function, along the last axis."""
    return gammaln(sizes).sum(axis=-1) - gammaln(sizes.sum(axis=-1))
