"""Reading what a person or an oracle gives: positions, labels and tags."""

from dataclasses import replace
from typing import Any

import numpy as np

from skhet.active._keys import row_keys
from skhet.active._store import Labels, LabelStore
from skhet.data._labels import as_label_array, read_labels, read_row_labels
from skhet.data._rows import count_rows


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


def read_seeds(rows: Any, y: Any, classes: Any, missing_label: Any) -> LabelStore:
    """Return the store of the rows and labels that `fit` is given."""
    if count_rows(rows) == 0:
        raise ValueError("X has no rows, and at least one is required.")
    store = LabelStore(rows, row_keys(rows), {})
    labels, given = read_row_labels(y, len(store), missing_label)
    seeds = zip(np.flatnonzero(given).tolist(), labels.tolist(), strict=True)
    return replace(store, seeds=dict(seeds))


def read_answers(
    positions: np.ndarray,
    y: Any,
    store: LabelStore,
    classes: np.ndarray,
    missing_label: Any,
) -> Labels:
    """Return the answers that are not blank, in the type of the known `classes`."""
    answers = as_label_array([y] if y is None or np.isscalar(y) else y).astype(object)
    if len(answers) != len(positions):
        raise ValueError(
            f"Got {len(answers)} labels for {len(positions)} rows. Give one for each "
            "row, with None where there is no answer."
        )
    # Beside a known class, a batch that is all blank is read as the labels were.
    known = classes[:1].astype(object)
    labels, given = read_labels(np.concatenate([known, answers]), missing_label)
    labels, positions = labels[len(known) :], positions[given[len(known) :]]
    if classes.dtype.kind == "b" and known.size and np.isin(labels, [0, 1]).all():
        labels = labels.astype(bool)
    pairs = list(zip(positions.tolist(), labels.tolist(), strict=True))
    found = dict(pairs)
    if clashes := sorted({row for row, label in pairs if found[row] != label}):
        raise ValueError(
            f"Rows {clashes} are listed twice, with different labels. Give each row "
            "one label."
        )
    return found
