"""Each guesser's confusion matrix, by Dawid and Skene's EM, in pure array functions.

A guess is a class's position, or the number of classes to abstain. ``confusions`` has
shape (n_guessers, n_classes, n_classes + 1), and holds log P(guess | class).
"""

import numpy as np
from scipy import sparse
from scipy.special import rel_entr, softmax

_N_STEPS = 12
_N_SCALINGS = 4
# Guessers err on the same rows, so the unlabelled ones together count as at most this
# many labels a class.
_AGREEMENT_WORTH = 30
# The prior on a guesser's skill, which is the probability that it knows the class and
# does not draw one at random, and how many guesses that prior is worth.
_SKILL = 0.6
_SKILL_WORTH = 12
# The same prior's worth when skill is estimated from the true labels alone.
_ECHO_SKILL_WORTH = 4
# How many labels a class it takes to show that a guesser's errors are systematic.
_EVEN_ERRORS_WORTH = 6


def guess_logits(confusions: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Return the log likelihood of each row's guesses under each class."""
    logits = np.zeros((len(guesses), confusions.shape[1]), dtype=np.float32)
    for table, of_guesser in zip(confusions, guesses.T, strict=True):
        logits += table.T[of_guesser]
    return logits


def fit_confusions(
    guesses: np.ndarray,
    shares: np.ndarray,
    labelled: np.ndarray,
    truth: np.ndarray,
    soundness: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return the confusions, scaled down for guessers that repeat each other.

    The classes' `shares` stay fixed. EM would give a class all the rows on which
    every rule abstains.

    Parameters
    ----------
    guesses : ndarray of shape (n_rows, n_guessers)
    shares : ndarray of shape (n_classes,)
    labelled : ndarray of shape (n_labelled,)
    truth : ndarray of shape (n_labelled, n_classes)
    soundness : ndarray of shape (n_guessers,)
        A further factor on each, from 0 for chance to 1.
    """
    n_rows, n_guessers = guesses.shape
    n_classes = len(shares)
    weights = np.full(n_rows, min(1.0, _AGREEMENT_WORTH * n_classes / n_rows))
    weights[labelled] = 1
    # The tally sums any values of the rows, for each guesser and each of its guesses.
    outcomes = (guesses + (n_classes + 1) * np.arange(n_guessers)).ravel()
    rows = np.repeat(np.arange(n_rows), n_guessers)
    tally = sparse.csr_matrix(
        (weights[rows], (outcomes, rows)), (n_guessers * (n_classes + 1), n_rows)
    )
    totals = (tally @ np.ones(n_rows)).reshape(n_guessers, -1)
    n_made = totals[:, :-1].sum(axis=1)
    chance = totals[:, :-1] @ shares / (n_made + 1e-9)
    independence = _independence(guesses, shares, labelled, truth)
    votes = (soundness * independence)[:, None, None]

    joint = _even_errors(totals, shares, np.full(n_guessers, _SKILL))
    joint = _with_margins(joint, shares, totals)
    for _ in range(_N_STEPS):
        # The E step: each row's class, given its guesses.
        confusions = np.log(joint / joint.sum(axis=2, keepdims=True))
        logits = np.log(shares) + guess_logits(votes * confusions, guesses)
        proba = softmax(logits, axis=1)
        proba[labelled] = truth
        # The M step: the counts, shrunk toward errors that fall evenly.
        counts = (tally @ proba).reshape(n_guessers, -1, n_classes).transpose(0, 2, 1)
        excess = (np.trace(counts, axis1=1, axis2=2) - n_made * chance) / (1 - chance)
        skills = (excess + _SKILL_WORTH * _SKILL) / (n_made + _SKILL_WORTH)
        prior = _even_errors(totals, shares, skills.clip(0, 0.95))
        joint = counts + _EVEN_ERRORS_WORTH * n_classes * prior
        joint = _with_margins(joint, shares, totals)
    return votes * np.log(joint / joint.sum(axis=2, keepdims=True), dtype=np.float32)


def _independence(
    guesses: np.ndarray, shares: np.ndarray, labelled: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """Return each guesser's weight: 1 if it is independent, and 1 / n among n copies.

    Guessers are copies as far as they agree more often than the true class explains.
    Their skill is estimated from the labels alone, as EM would mistake their agreement
    for the class.
    """
    n_rows, n_guessers = guesses.shape
    n_classes = len(shares)
    totals = np.array(
        [np.bincount(column, minlength=n_classes + 1) for column in guesses.T]
    )
    rates = totals[:, :-1] / n_rows
    is_made = guesses[labelled] < n_classes
    right = np.take_along_axis(truth, guesses[labelled] * is_made, axis=1) * is_made
    n_made = is_made.sum(axis=0)
    chance = rates @ shares / (rates.sum(axis=1) + 1e-9)
    excess = (right.sum(axis=0) - n_made * chance) / (1 - chance)
    skills = (excess + _ECHO_SKILL_WORTH * _SKILL) / (n_made + _ECHO_SKILL_WORTH)
    joint = _even_errors(totals, shares, skills.clip(0, 0.95))
    joint = _with_margins(joint, shares, totals)[:, :, :-1] / n_rows
    explained = (joint / np.sqrt(shares)[:, None]).reshape(n_guessers, -1)

    agreed = [
        (guesses == column[:, None])[column < n_classes].sum(axis=0)
        for column in guesses.T
    ]
    covariances = np.array(agreed) / n_rows - explained @ explained.T
    deviations = np.sqrt(np.diag(covariances).clip(1e-9))
    correlations = covariances / np.outer(deviations, deviations)
    # Small correlations count as 0, as those of many independent rules would add up.
    echoes = np.where(correlations > 3 / np.sqrt(n_rows), correlations.clip(0, 1), 0)
    np.fill_diagonal(echoes, 1)
    return 1 / echoes.sum(axis=1, dtype=np.float32)


def _with_margins(
    joint: np.ndarray, shares: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Rescale P(class, guess) so that its margins approach `shares` and `totals`.

    This is iterative proportional fitting.
    """
    for _ in range(_N_SCALINGS):
        joint = joint * (shares / joint.sum(axis=2))[:, :, None]
        joint *= ((totals + 1e-3) / joint.sum(axis=1))[:, None]
    return joint


def _even_errors(
    totals: np.ndarray, shares: np.ndarray, skills: np.ndarray
) -> np.ndarray:
    """Return P(class, guess) for guessers whose errors favour no class.

    A guess is right with the probability `skills`, and otherwise independent of the
    class. Abstentions fall on the classes that the guesses leave over.
    """
    rates = totals / totals.sum(axis=1, keepdims=True)
    skills = skills[:, None, None]
    is_right = np.eye(len(shares), len(shares) + 1)
    joint = rates[:, None] * (skills * is_right + (1 - skills) * shares[:, None])
    rest = np.maximum(shares - joint[:, :, :-1].sum(axis=2), 0.1 * shares)
    joint[:, :, -1] = rates[:, -1:] * rest / rest.sum(axis=1, keepdims=True)
    return joint + 1e-6 * shares[:, None]


def mutual_information(confusions: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the mutual information of the class and each guesser's guess."""
    joint = softmax(confusions, axis=2) * shares[:, None]
    marginals = joint.sum(axis=1, keepdims=True) * shares[:, None]
    return rel_entr(joint, marginals).sum(axis=(1, 2)).clip(min=0)
