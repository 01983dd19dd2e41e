"""Encoders and teachers, from their state in formats 2 and 3 to format 4's records."""

from typing import Any

from skhet._records import RECORD_KEY

State = dict[str, Any]


def encoder(old: object) -> State | None:
    """Return the record of a fitted encoder, or None if there was no encoder."""
    if old is None:
        return None
    if type(old) is dict:
        return {RECORD_KEY: "encoder", **old, "as_prompt": False}
    # Format 2 held the parameter's value alone, and cut a text at the model's limit.
    return {
        RECORD_KEY: "encoder",
        "encoder": old,
        "probe": None,
        "revision": None,
        "prefix": "",
        "splits_texts": False,
        "as_prompt": False,
    }


def tuned_encoder(old: State) -> State:
    """Return the record of a tuned encoder."""
    return {RECORD_KEY: "tuned encoder", **old, "base": encoder(old["base"])}


def teacher(old: State) -> State:
    """Return the record of a fitted teacher."""
    record = {RECORD_KEY: "teacher", **old}
    record["column_names"] = record.pop("names")
    record["text_columns"] = record.pop("texts")
    return record
