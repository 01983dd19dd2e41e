"""ProactiveLearner, from format 2 to format 3, and from that to format 4."""

import io
import os
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skhet._records import RECORD_KEY

_UNREADABLE = (TypeError, ValueError, NotImplementedError, ImportError)


def migrate2(state: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's state in format 3. Its answers belong to nobody by name."""
    if "label_store" not in state or "journal" in state["label_store"]:
        return state
    store = state["label_store"]
    journal = state.get("journal")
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


def migrate3(state: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's state in format 4, where its effort is one record."""
    if "label_store" not in state:
        return state
    state = dict(state)
    store = state.pop("label_store") | {RECORD_KEY: "learner's answers"}
    model = state.pop("model") | {RECORD_KEY: "learner's model"}
    store["rows"] = _with_arrow_columns(store["rows"])
    # Events that name no annotator and no owner belong to nobody.
    store["events"] = [
        [*event, None, ""] if len(event) == 5 else event for event in store["events"]
    ]
    # An "audit" event's label was the number of rows held, which were its frame.
    sizes = sorted({event[2] for event in store["events"] if event[0] == "audit"})
    store["events"] += [
        ["frame", None, (n, tuple(range(n)), ()), "older frames", n] for n in sizes
    ]
    if store["journal"] is not None:
        given, path = store["journal"]
        store["journal"] = (given, path or given)
    state["effort"] = {RECORD_KEY: "labelling effort", "store": store, "model": model}
    return state


def _with_arrow_columns(packed: Any) -> Any:
    """Pack anew each Arrow column of a pandas frame that format 1 saved as objects."""
    if isinstance(packed, list):
        return [_with_arrow_columns(part) for part in packed]
    if not isinstance(packed, dict) or packed.get("kind") == "plain":
        return packed
    if not packed.get("dtype", "").endswith("[pyarrow]"):
        return {key: _with_arrow_columns(part) for key, part in packed.items()}
    with suppress(*_UNREADABLE):
        pd.Series(packed["values"], dtype=packed["dtype"])
        return packed
    with suppress(*_UNREADABLE):
        return {"arrow": _arrow_stream(packed["values"], packed["dtype"])}
    return packed


def _arrow_stream(values: np.ndarray, dtype: str) -> np.ndarray:
    """Return the bytes of an Arrow table whose one column has these values."""
    import pyarrow
    import pyarrow.ipc

    digits = re.match(r"(decimal\d+)\((\d+), (-?\d+)\)", dtype)
    kind = digits and getattr(pyarrow, digits[1])(int(digits[2]), int(digits[3]))
    column = pyarrow.array(values, kind, from_pandas=True)
    if dtype.startswith("dictionary"):
        column = column.dictionary_encode()
    table = pyarrow.table({"values": column})
    file = io.BytesIO()
    with pyarrow.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(file.getvalue(), dtype=np.uint8)
