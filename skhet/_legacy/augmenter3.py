"""RBMFeatureAugmenter, from format 3 to format 4.

Format 3 held each of its two vectorizers as None, the user's transformer, or the state
of the default vectorizer with the ranges of its numbers.
"""

from typing import Any

import numpy as np

from skhet._legacy import reading3
from skhet._records import RECORD_KEY

State = dict[str, Any]


def migrate_augmenter(state: State) -> State:
    """Return the augmenter's state in format 4."""
    if "rbm_" not in state:
        return state
    columns = state.get("feature_names_in_")
    if columns is None and "n_features_in_" in state:
        columns = range(state["n_features_in_"])
    typical_rows = state.pop("_reference_rows", None)
    state["raw_reader"] = _ranged_reader(
        state.pop("vectorizer_"), columns, typical_rows
    )
    state["visible_reader"] = None
    of_rbm = state.pop("rbm_vectorizer_", None)
    if of_rbm is not None:
        state["visible_reader"] = _ranged_reader(of_rbm, columns, None)
    return state


def _ranged_reader(
    vectorizer: object, columns: reading3.Columns, typical_rows: object
) -> State:
    if isinstance(vectorizer, dict):
        reader = reading3.kinds_reader(vectorizer, columns, typical_rows)
        positions, lows, widths = vectorizer["ranges"]
    else:
        reader = reading3.reader(vectorizer, columns, typical_rows)
        positions = np.empty(0, dtype=int)
        lows = widths = np.empty(0)
    return {
        RECORD_KEY: "ranged reader",
        "reader": reader,
        "positions": positions,
        "lows": lows,
        "widths": widths,
    }
