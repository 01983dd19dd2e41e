"""The mathematics of audits and of stopping."""

import numpy as np
from scipy.stats import binom, binomtest, hypergeom

_GRID_POINTS = 2001


def blaker_interval(k: int, n: int, confidence_level: float) -> tuple[float, float]:
    """Return Blaker's interval for k successes in n trials.

    Like Clopper and Pearson's, inside which it lies, it covers every proportion at
    least as often as it claims. Its test adds to the observed tail the largest
    opposite tail that is no larger, instead of doubling it.
    """
    outer = binomtest(k, n).proportion_ci(confidence_level)
    grid = np.linspace(outer.low, outer.high, _GRID_POINTS)
    upper, lower = binom.sf(k - 1, n, grid), binom.cdf(k, n, grid)
    p_values = np.minimum(
        upper + binom.cdf(binom.ppf(upper, n, grid) - 1, n, grid),
        lower + binom.sf(binom.isf(lower, n, grid), n, grid),
    )
    accepted = np.flatnonzero(p_values > 1 - confidence_level)
    # One step outwards, so that the grid can only widen it.
    ends = np.clip([accepted[0] - 1, accepted[-1] + 1], 0, _GRID_POINTS - 1)
    return float(grid[ends[0]]), float(grid[ends[1]])


def recall_p_value(
    is_wanted: np.ndarray, n_known: int, n_unread: int, recall: float
) -> float:
    """Test the hypothesis that less than `recall` of the wanted rows have been found.

    This is the hypergeometric test of Callaghan and Müller-Hansen. It treats each
    run of last answers as a random draw from the rows that were then unread, which
    is cautious for a ranking that beats chance.

    Parameters
    ----------
    is_wanted : ndarray of bool of shape (n_answers,)
        The answers, in order.
    n_known : int
        Wanted rows that were found in other ways.
    n_unread : int
    recall : float
    """
    n_found = n_known + int(is_wanted.sum())
    n_missed = int(np.floor(n_found / recall + 1e-9)) + 1 - n_found
    if n_missed > n_unread:
        return 0.0
    n_drawn, n_hits = np.arange(1, len(is_wanted) + 1), is_wanted[::-1].cumsum()
    # Of the runs with the same hits, the longest has the smallest p-value.
    is_longest = np.append(np.diff(n_hits) > 0, True)[: len(n_hits)]
    n_drawn, n_hits = n_drawn[is_longest], n_hits[is_longest]
    chances = hypergeom.cdf(n_hits, n_unread + n_drawn, n_missed + n_hits, n_drawn)
    return float(chances.min(initial=1.0))


def movement(before: np.ndarray, after: np.ndarray) -> float:
    """Return 1 - Cohen's kappa of two indicator matrices.

    That is their disagreement as a share of what chance would give, so that a rare
    class or tag is not taken for settled.
    """
    p, q = before.mean(axis=0), after.mean(axis=0)
    by_chance = (p * (1 - q) + q * (1 - p)).sum()
    return float((before != after).sum() / len(after) / by_chance) if by_chance else 1.0
