"""Learners that were saved in format 2, or have been brought to it from format 1."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's state in format 3. Its answers belong to nobody by name."""
    if "label_store" not in state or "journal" in state["label_store"]:
        return state
    store, journal = state["label_store"], state.get("journal")
    events = store["events"]
    # Format 1 did not mark the seeds that an answer corrected.
    seeds = dict(
        zip(store["seed_positions"].tolist(), store["seed_labels"], strict=True)
    )
    marked = {row for action, row, *_ in events if action == "replace_seed"}
    marks = {
        row: ["replace_seed", row, seeds[row], f"{batch}-seeds", step]
        for action, row, _, batch, step in events
        if action in ("label", "unlabel") and row in seeds and row not in marked
    }
    has_journal = journal is not None and events and not store["is_simulated"]
    added: dict[str, Any] = {
        "events": [*marks.values(), *events],
        "ignored": [],
        "accepted": None,
        "guesses": {},
        # Where the file was is not known, only that there was one.
        "journal": (os.fspath(journal or ""), "") if has_journal else None,
    }
    # These formats kept a domain's rows in place.
    names = state["model"]["classes"].tolist()
    model = state["model"] | {"choices": [], "names": names, "domains": []}
    return state | {"label_store": store | added, "model": model}


def arrow_series(values: np.ndarray, dtype: str) -> pd.Series:
    """Rebuild an Arrow column that format 1 saved as objects."""
    import pyarrow

    digits = re.match(r"(decimal\d+)\((\d+), (-?\d+)\)", dtype)
    kind = digits and getattr(pyarrow, digits[1])(int(digits[2]), int(digits[3]))
    column = pyarrow.array(values, kind, from_pandas=True)
    if dtype.startswith("dictionary"):
        column = column.dictionary_encode()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def migrate3(state: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's state in format 4."""
    return state
