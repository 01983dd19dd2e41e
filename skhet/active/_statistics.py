"""The mathematics of audits and of stopping."""

import numpy as np
from scipy.stats import binom, binomtest, hypergeom, norm

_GRID_POINTS = 2001
# Underconfident probabilities need a weight above 1.
_MAX_WEIGHT = 3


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


def count_certified(
    is_audited: np.ndarray, is_wrong: np.ndarray, accuracy: float
) -> int:
    """Return how many of the first unaudited rows are `accuracy` right, at 95%.

    The rows stand in falling confidence. Each run of first rows gets a hypergeometric
    test that its unaudited rows have too many errors, and the longest run that passes
    is accepted. `level_of_each_test` allows for their number.
    """
    # A run ends at an audited row, but the last one at the end.
    ends = np.append(np.flatnonzero(is_audited)[:-1], len(is_audited) - 1)
    n_drawn, n_wrong = is_audited.cumsum()[ends], is_wrong.cumsum()[ends]
    n_others = ends + 1 - n_drawn
    return int(n_others[_passes(n_drawn, n_wrong, n_others, accuracy)].max(initial=0))


def more_audit_needed(
    is_audited: np.ndarray, is_wrong: np.ndarray, doubts: np.ndarray, accuracy: float
) -> int | None:
    """Return about how many more answers would let `count_certified` accept rows.

    Errors are expected by the model's `doubts`, scaled to the errors seen so far.
    """
    n_audited, n_rows = int(is_audited.sum()), len(is_audited)
    expected = doubts.cumsum() * (is_wrong.sum() + 1) / (doubts[is_audited].sum() + 1)
    sizes = np.linspace(n_rows / 20, n_rows, 20).round().astype(int).clip(1)
    for n_more in np.unique(np.geomspace(10, n_rows, 30).round(-1)).astype(int):
        if (share := (n_audited + n_more) / n_rows) >= 1:
            break
        drawn = np.round(share * sizes).astype(int)
        wrong = np.round(share * expected[sizes - 1]).astype(int)
        if _passes(drawn, np.minimum(wrong, drawn), sizes - drawn, accuracy).any():
            return int(n_more)
    return None


def _passes(
    n_drawn: np.ndarray, n_wrong: np.ndarray, n_others: np.ndarray, accuracy: float
) -> np.ndarray:
    too_many = np.floor((1 - accuracy) * n_others + 1e-9).astype(int) + 1
    p_values = hypergeom.cdf(n_wrong, n_drawn + n_others, n_wrong + too_many, n_drawn)
    level = level_of_each_test(int(n_drawn.max(initial=0)), 1 - accuracy)
    return (n_others > 0) & (p_values <= level)


def level_of_each_test(n: int, error_rate: float, level: float = 0.05) -> float:
    """Return a level at which all binomial tests along n trials keep `level` together.

    At just that error rate, the chance that any run of first trials passes is `level`
    or less. Errors that become commoner along the trials leave fewer runs at risk.
    """
    trials = np.arange(1, n + 1)
    for own in level * 0.9 ** np.arange(40):
        most = binom.ppf(own, trials, error_rate).astype(int)
        most -= binom.cdf(most, trials, error_rate) > own
        # The chances of each number of errors, among the paths that have not passed.
        chances, passed = np.eye(1, most.max(initial=0) + 2)[0], 0.0
        for n_allowed in most:
            chances = np.convolve(chances, [1 - error_rate, error_rate])[:-1]
            passed += chances[: n_allowed + 1].sum()
            chances[: n_allowed + 1] = 0
        if passed <= level:
            break
    return float(own)


def prediction_powered_shares(
    truth: np.ndarray, audited: np.ndarray, rest: np.ndarray, level: float, tags: bool
) -> np.ndarray:
    """Estimate the share of each class among some rows, from an audit of others.

    This is prediction-powered inference with a fitted weight (PPI++). The interval is
    Wilson's, for the size that the audit alone would need to be as precise.

    Parameters
    ----------
    truth, audited : ndarray of shape (n_audited, n_classes)
        The indicators of the audit's answers, and the model's probabilities.
    rest : ndarray of shape (n_rest, n_classes)
        The model's probabilities for the rows in question.
    level : float
        The confidence level.
    tags : bool
        If so, the shares need not sum to 1.

    Returns
    -------
    shares : ndarray of shape (3, n_classes)
        The estimates, and the low and the high ends.
    """
    n = len(truth)
    y, p = truth - truth.mean(axis=0), audited - audited.mean(axis=0)
    weight = np.clip((y * p).sum() / ((p**2).sum() or 1), 0, _MAX_WEIGHT)
    shift = weight * (rest.mean(axis=0) - audited.mean(axis=0))
    share = np.clip(truth.mean(axis=0) + shift, 0, 1)
    share = share if tags else share / share.sum()
    # One more error than was seen keeps the interval open if the model made none.
    gain = ((y**2).sum(axis=0) + 1) / (((y - weight * p) ** 2).sum(axis=0) + 1)
    size = gain * max(n - 1, 1) / (1 + n / len(rest))
    pull = norm.ppf((1 + level) / 2) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    ends = np.minimum(centre - half, share), np.maximum(centre + half, share)
    return np.clip([share, *ends], 0, 1)
