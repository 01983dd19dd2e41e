"""The record of which held rows are labelled, skipped or still in the pool."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from skhet.data._labels import as_label_array, read_labels


@dataclass(frozen=True)
class Ledger:
    """Every change returns a new ledger, so that a failed step changes nothing."""

    labels: np.ndarray  # of the labelled rows, in their order
    is_labelled: np.ndarray
    is_skipped: np.ndarray
    history: list[dict[str, Any]]

    @classmethod
    def start(cls, labels: np.ndarray, is_labelled: np.ndarray) -> "Ledger":
        return cls(labels, is_labelled, np.zeros_like(is_labelled), [])

    @property
    def n_rows(self) -> int:
        return len(self.is_labelled)

    @property
    def pool(self) -> np.ndarray:
        return np.flatnonzero(~self.is_labelled & ~self.is_skipped)

    @property
    def answered(self) -> np.ndarray:
        """Positions in the order of their first answer; seed labels are no answers."""
        firsts = [entry["indices"][~entry["corrected"]] for entry in self.history]
        return np.concatenate([np.empty(0, dtype=int), *firsts])

    def aligned_labels(self, missing_label: Any = None) -> np.ndarray:
        """Return one entry for each row; numeric if labels and mark both are."""
        dtype: Any = object
        if isinstance(missing_label, Real) and self.labels.dtype.kind in "iuf":
            known = self.labels if self.labels.size else int
            dtype = np.result_type(known, np.array(missing_label))
        aligned = np.full(self.n_rows, missing_label, dtype=dtype)
        aligned[self.is_labelled] = self.labels
        return aligned

    def with_rows(self, n_new: int) -> "Ledger":
        return replace(
            self,
            is_labelled=np.pad(self.is_labelled, (0, n_new)),
            is_skipped=np.pad(self.is_skipped, (0, n_new)),
        )

    def with_skipped(self, positions: np.ndarray) -> "Ledger":
        is_skipped = self.is_skipped.copy()
        is_skipped[positions] = True
        return replace(self, is_skipped=is_skipped & ~self.is_labelled)

    def with_answers(self, positions: np.ndarray, labels: np.ndarray) -> "Ledger":
        """Record labels for distinct positions, in place of any that they had."""
        if not positions.size:
            return self
        rows = np.concatenate([positions, np.flatnonzero(self.is_labelled)])
        merged = np.concatenate([labels, self.labels]) if self.labels.size else labels
        rows, newest = np.unique(rows, return_index=True)
        is_labelled = self.is_labelled.copy()
        is_labelled[positions] = True
        entry = {
            "indices": positions,
            "labels": labels,
            "corrected": self.is_labelled[positions],
            "n_labels": len(rows),
        }
        return Ledger(
            merged[newest],
            is_labelled,
            self.is_skipped & ~is_labelled,
            [*self.history, entry],
        )


def read_positions(indices: Any, n_rows: int, name: str = "indices") -> np.ndarray:
    """Return `indices`, or a single index, as an array of positions below `n_rows`."""
    positions = np.atleast_1d(indices)
    if positions.ndim > 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a list of integer positions; got {positions.dtype} values "
            f"of shape {positions.shape}. For a mask, pass np.flatnonzero(mask)."
        )
    outside = positions[(positions < 0) | (positions >= n_rows)]
    if outside.size:
        raise ValueError(
            f"{name} must be positions from 0 to {n_rows - 1}, not the labels of a "
            f"DataFrame's index; got {outside[:10].tolist()}."
        )
    return positions.astype(int)


def read_answers(
    positions: np.ndarray, y: Any, classes: np.ndarray, missing_label: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions that have an answer, each once, and their labels."""
    answers = as_label_array([y] if y is None or np.isscalar(y) else y)
    if len(answers) != len(positions):
        raise ValueError(
            f"Got {len(answers)} labels for {len(positions)} rows. Give one for each "
            "row, with None where there is no answer."
        )
    # Beside a known class, a batch that is all blank is read as the labels were.
    known = classes[:1].astype(object)
    labels, given = read_labels(
        np.concatenate([known, answers.astype(object)]), missing_label
    )
    labels, positions = labels[len(known) :], positions[given[len(known) :]]
    if classes.dtype.kind == "b" and known.size and np.isin(labels, [0, 1]).all():
        labels = labels.astype(bool)
    _, first, inverse = np.unique(positions, return_index=True, return_inverse=True)
    if (clash := labels != labels[first][inverse]).any():
        raise ValueError(
            f"Rows {np.unique(positions[clash]).tolist()} are listed twice, with "
            "different labels. Give each row one label."
        )
    return positions[np.sort(first)], labels[np.sort(first)]
