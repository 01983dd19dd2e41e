"""The tests of `transfer_gain`, as functions of arrays."""

import numpy as np
from numpy.random import RandomState
from scipy import stats

# A gain that is surely below this counts as none.
_NEGLIGIBLE_GAIN = 0.03
_N_PERMUTATIONS = 9_999


def verdicts(
    gain: np.ndarray,
    half_width: np.ndarray,
    p_value: np.ndarray,
    informative_p_value: np.ndarray,
    n_labels: int,
    level: float,
) -> np.ndarray:
    """Return each ingredient's verdict, from its gain and its test against chance."""
    is_real = informative_p_value <= level
    # What does no better than chance needs stronger proof of a gain.
    is_shown = p_value < np.where(informative_p_value > level, level / 10, level)
    # Folds often tie exactly, which gives an interval of no width. By the rule of
    # three, a gain on this share of the rows could still have gone unseen.
    unseen = -np.log(level) / n_labels
    most = np.maximum(gain + half_width, gain.clip(0) + unseen)
    is_negligible = most < _NEGLIGIBLE_GAIN
    cases = {
        "adds": is_shown & (gain > 0),
        "harms": gain + half_width < 0,
        "real but adds nothing": is_negligible & is_real,
        "adds nothing": is_negligible,
    }
    return np.select(list(cases.values()), list(cases), "too few labels to tell")


def corrected_interval(
    differences: np.ndarray,
    test_to_train: float,
    confidence_level: float,
    n_rows: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, half-width and p-value of each row of paired differences.

    The standard error is Nadeau and Bengio's, ``sqrt(var * (1 / k + test_to_train))``
    for k folds. As folds may tie, the interval is at least as wide as McNemar's for a
    gain on that share of `n_rows`, whose error is ``sqrt(abs(mean) / n_rows)``.
    """
    n_folds = differences.shape[1]
    mean = differences.mean(axis=1)
    variance = differences.var(axis=1, ddof=1)
    tests = [
        (stats.t(n_folds - 1), np.sqrt(variance * (1 / n_folds + test_to_train))),
        (stats.norm, np.sqrt(np.abs(mean) / n_rows)),
    ]
    widths = [error * law.ppf((1 + confidence_level) / 2) for law, error in tests]
    tails = [law.sf(np.abs(mean) / np.maximum(error, 1e-300)) for law, error in tests]
    return mean, np.max(widths, axis=0), 2 * np.max(tails, axis=0)


def permutation_p_value(
    scores: np.ndarray,
    indicators: np.ndarray,
    groups: np.ndarray,
    random_state: RandomState,
) -> float:
    """Return how often shuffled labels get as high a total score as the true ones.

    `scores` and `indicators` have shape (n_rows, n_classes). Groups whose rows all
    have the same label swap labels as wholes, and any other is shuffled within
    itself. Counting the true order among the permutations makes the level exact.
    """
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    differs = (indicators != indicators[first_rows[groups]]).any(axis=1)
    is_mixed = np.bincount(groups, differs)[groups] > 0
    leaders = np.where(is_mixed, np.arange(len(groups)), first_rows[groups])
    leaders, units = np.unique(leaders, return_inverse=True)
    strata = np.where(is_mixed, groups, -1)[leaders]

    means = np.zeros((len(leaders), scores.shape[1]))
    np.add.at(means, units, scores / np.bincount(units)[units, None])
    order = np.argsort(strata, kind="stable")
    # What each unit would score with each unit's label.
    table = means[order] @ indicators[leaders[order]].T
    keys = strata[order] + random_state.rand(_N_PERMUTATIONS, len(order))
    totals = table[np.arange(len(order)), keys.argsort(axis=1)].sum(axis=1)
    n_as_high = np.count_nonzero(totals >= np.trace(table) - 1e-9)
    return (1 + n_as_high) / (1 + _N_PERMUTATIONS)
