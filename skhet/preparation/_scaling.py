"""Scaling numeric columns, so that neither their units nor an outlier decide."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import row_norms

from skhet._constants import (
    CLIP_DEVIATIONS,
    MIXED_UNITS_RATIO,
    SHARED_UNITS_RATIO,
    UNIT_BALL_ALLOWANCE,
)

# The 5% to 95% range of a normal distribution, in standard deviations.
_NORMAL_RANGE = 3.29


@dataclass(frozen=True)
class Scaler:
    """Soft-clips each column around its median, and then standardises it.

    With d = x - median, the result is
    ``(median + d / sqrt(1 + (softness * d)**2) - offset) / scale``.
    """

    median: np.ndarray
    softness: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, table: np.ndarray, strength: float) -> Self:
        """A `strength` of 1 standardises in full, and 0 changes nothing."""
        # Always the mean of two values, as a saved model holds no single row's.
        n_rows = len(table)
        middle = np.clip([n_rows // 2 - 1, (n_rows + 1) // 2], 0, n_rows - 1)
        median = np.sort(table, axis=0)[middle].mean(axis=0)
        softness = strength / (CLIP_DEVIATIONS * robust_deviations(table, median))
        clipped = soft_clip(table, median, softness)
        deviations = np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), 1)
        offset = strength * clipped.mean(axis=0)
        return cls(median, softness, offset, deviations**strength)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return (soft_clip(table, self.median, self.softness) - self.offset) / self.scale


def soft_clip(
    table: np.ndarray, centre: np.ndarray, softness: np.ndarray
) -> np.ndarray:
    """Pull the values to within ``1 / softness`` of the centre."""
    deviations = table - centre
    return centre + deviations / np.hypot(1, softness * deviations)


def robust_deviations(table: np.ndarray, median: np.ndarray) -> np.ndarray:
    """Return each column's spread, which its most extreme value does not affect."""
    ordered = np.sort(table, axis=0)
    cut = -(-len(table) // 20) if len(table) > 4 else 0
    deviations = (ordered[-1 - cut] - ordered[cut]) / _NORMAL_RANGE
    # A column that is nearly constant is measured by its other values.
    for column in np.flatnonzero(deviations == 0):
        others = abs(table[:, column] - median[column])
        deviations[column] = np.median(others[others > 0]) if others.any() else 1.0
    return deviations


def mixed_units(table: np.ndarray) -> float:
    """Return how far the widest column would drown the others, from 0 to 1."""
    ranges = np.ptp(table, axis=0)
    ranges = ranges[ranges > 0]
    if ranges.size == 0:
        return 0.0
    # A low quantile, not the minimum: border pixels and dead units are not units.
    ratio = ranges.max() / np.quantile(ranges, 0.2, method="inverted_cdf")
    if 0.1 < row_norms(table).max() <= 1.001:
        ratio /= UNIT_BALL_ALLOWANCE
    bounds = np.log([SHARED_UNITS_RATIO, MIXED_UNITS_RATIO])
    return float(np.interp(np.log(ratio), bounds, [0, 1]))
