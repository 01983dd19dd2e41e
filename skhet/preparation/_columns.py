"""Affine maps of a domain's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhet.preparation._matrix import MixedMatrix


@dataclass(frozen=True)
class ColumnMap:
    """An affine function of some of a domain's columns."""

    positions: np.ndarray
    coef: np.ndarray  # (len(positions), n_outputs)
    intercept: np.ndarray

    def __call__(self, columns: MixedMatrix) -> np.ndarray:
        return columns.select(self.positions) @ self.coef + self.intercept

    def shifted(self, offsets: np.ndarray) -> "ColumnMap":
        """Return the map with `offsets` added to its outputs."""
        return ColumnMap(self.positions, self.coef, self.intercept + offsets)

    def __mul__(self, factor: Any) -> "ColumnMap":
        coef = (self.coef * factor).astype(np.float32)
        return ColumnMap(self.positions, coef, self.intercept * factor)

    def __matmul__(self, matrix: np.ndarray) -> "ColumnMap":
        coef = self.coef @ matrix.astype(np.float32)
        return ColumnMap(self.positions, coef, self.intercept @ matrix)

    def __add__(self, other: "ColumnMap") -> "ColumnMap":
        positions = np.union1d(self.positions, other.positions)
        coef = np.zeros((len(positions), self.coef.shape[1]), dtype=np.float32)
        for part in (self, other):
            coef[np.searchsorted(positions, part.positions)] += part.coef
        return ColumnMap(positions, coef, self.intercept + other.intercept)


def centred_map(
    columns: MixedMatrix, positions: np.ndarray, coef: np.ndarray
) -> ColumnMap:
    """Return the map with mean 0 and mean squared length 1 on `columns`."""
    coef = coef.astype(np.float32)
    outputs = (columns.select(positions) @ coef).astype(float)
    length = np.sqrt(outputs.var(axis=0).sum())
    centred = ColumnMap(positions, coef, -outputs.mean(axis=0))
    return centred * (1 / length if length > 1e-9 else 0.0)
