"""Learners that were saved in format 2, or have been brought to it from format 1."""

import os
from typing import Any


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
    added = {
        "events": [*marks.values(), *events],
        "ignored": [],
        "accepted": None,
        # Where the file was is not known, only that there was one.
        "journal": (os.fspath(journal or ""), "") if has_journal else None,
    }
    model = state["model"] | {"choices": []}
    return state | {"label_store": store | added, "model": model}
