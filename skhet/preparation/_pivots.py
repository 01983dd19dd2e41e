"""Pivot features: the columns that the target and a source both name."""

import numpy as np

from skhet.data._column_names import shared_names
from skhet.preparation._data import PreparedDomain


def find_pivots(
    target: PreparedDomain, source: PreparedDomain, *, are_words: bool
) -> tuple[np.ndarray, list[list[int]]]:
    """Return such columns of the target, and for each the source's of that name.

    Words are the columns that either domain keeps sparse.
    """
    _, ours, theirs = shared_names(target.column_names, source.column_names)
    is_dense, is_dense_there = target.feature_map.is_dense, source.feature_map.is_dense
    pivots = [
        (column, group)
        for columns, group in zip(ours, theirs, strict=True)
        for column in columns
        if (is_dense[column] and is_dense_there[group[0]]) != are_words
    ]
    positions = np.array([column for column, _ in pivots], dtype=int)
    return positions, [group for _, group in pivots]
