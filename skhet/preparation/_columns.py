"""Columns: which of their names mean something, and linear maps of them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skhet.data._rows import Matrix

# What scikit-learn and the frame libraries call a column that nobody named.
_GENERATED_NAME = re.compile(r"([A-Za-z]+_?|Unnamed: )?(\d+)")


def meaningful_names(names: np.ndarray | None) -> dict[str, int]:
    """Map each column name to its position, without generated or repeated names.

    A name such as "x3" or "pca3" counts as generated when it is part of a run that
    counts up from 0 or 1, which spares words such as "mp3" and "2024".
    """
    if names is None:
        return {}
    positions: dict[str, int] = {}
    left_out = set()
    run: list[str] = []
    expected = None
    for position, name in enumerate(map(str, names)):
        if positions.setdefault(name, position) != position:
            left_out.add(name)
        match = _GENERATED_NAME.fullmatch(name)
        stem, number = (match[1], int(match[2])) if match else (None, -1)
        if (stem, number) == expected:
            left_out.update([*run, name])
            run, expected = [], (stem, number + 1)
        else:
            run, expected = [name], (stem, number + 1) if number in (0, 1) else None
    return {name: i for name, i in positions.items() if name not in left_out}


@dataclass(frozen=True)
class ColumnMap:
    """An affine function of some of a domain's columns."""

    positions: np.ndarray
    coef: np.ndarray  # (len(positions), n_outputs)
    intercept: np.ndarray

    def __call__(self, columns: Matrix) -> np.ndarray:
        return columns[:, self.positions] @ self.coef + self.intercept

    def __mul__(self, factor: Any) -> "ColumnMap":
        coef = (self.coef * factor).astype(np.float32)
        return ColumnMap(self.positions, coef, self.intercept * factor)

    def __add__(self, other: "ColumnMap") -> "ColumnMap":
        positions = np.union1d(self.positions, other.positions)
        coef = np.zeros((len(positions), self.coef.shape[1]), dtype=np.float32)
        for part in (self, other):
            coef[np.searchsorted(positions, part.positions)] += part.coef
        return ColumnMap(positions, coef, self.intercept + other.intercept)


def centred_map(columns: Matrix, positions: np.ndarray, coef: np.ndarray) -> ColumnMap:
    """Return the map with mean 0 and mean squared length 1 on `columns`."""
    coef = coef.astype(np.float32)
    outputs = (columns[:, positions] @ coef).astype(float)
    length = np.sqrt(outputs.var(axis=0).sum())
    centred = ColumnMap(positions, coef, -outputs.mean(axis=0))
    return centred * (1 / length if length > 1e-9 else 0.0)


def side_by_side(blocks: list[Matrix]) -> Matrix:
    """Join blocks of columns; the result is sparse if the first block is."""
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.hstack(blocks, format="csr")
    return np.hstack(blocks)


def stack_rows(parts: list[Matrix]) -> Matrix:
    """Join batches of rows; the result is sparse if any batch is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr")
    return np.vstack(parts)
