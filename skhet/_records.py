"""The one place where fitted helpers become saved state, and come back from it.

A saved file names public classes only. A helper is a dataclass that `saved_as` gives a
name and keys, and it is saved as a dict of those keys. So its class can move, and its
fields can be renamed, without a change to any file.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

# The key under which a saved dict holds the name of its record.
RECORD_KEY = "skhet record"

_Helper = TypeVar("_Helper", bound=type)


@dataclass(frozen=True)
class RecordFormat:
    """How the instances of one dataclass are saved."""

    name: str
    helper: type
    field_of_key: dict[str, str]


FORMATS_BY_NAME: dict[str, RecordFormat] = {}
_FORMATS_BY_CLASS: dict[type, RecordFormat] = {}


def saved_as(name: str, /, *keys: str, **renamed: str) -> Callable[[_Helper], _Helper]:
    """Declare how a dataclass is saved. The name and the keys must never change.

    Each of `keys` saves the field of that name. After renaming a field, write
    ``old_key="new_field"`` in its place. A field with no key is not saved, and needs a
    default. A helper with a method `for_saving` is saved as the copy that it returns.
    """
    field_of_key = {key: key for key in keys} | renamed

    def register(helper: _Helper) -> _Helper:
        known = {field.name for field in fields(helper)}
        if unknown := set(field_of_key.values()) - known:
            raise TypeError(f"{helper.__name__} has no fields {sorted(unknown)}.")
        record_format = RecordFormat(name, helper, field_of_key)
        FORMATS_BY_NAME[name] = record_format
        _FORMATS_BY_CLASS[helper] = record_format
        return helper

    return register


def pack(value: object) -> Any:
    """Return `value` with a dict in place of each helper, at any depth."""
    record_format = _FORMATS_BY_CLASS.get(type(value))
    if record_format is None:
        return _map_items(pack, value)
    if hasattr(value, "for_saving"):
        value = value.for_saving()
    record = {RECORD_KEY: record_format.name}
    for key, field in record_format.field_of_key.items():
        record[key] = pack(getattr(value, field))
    return record


def unpack(value: object) -> Any:
    """Undo `pack`."""
    if type(value) is not dict or RECORD_KEY not in value:
        return _map_items(unpack, value)
    record_format = FORMATS_BY_NAME[value[RECORD_KEY]]
    arguments = {
        field: unpack(value[key]) for key, field in record_format.field_of_key.items()
    }
    return record_format.helper(**arguments)


def _map_items(function: Callable[[object], object], value: object) -> object:
    """Apply `function` inside a plain container. A subclass is the user's own."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    if type(value) is list:
        return [function(item) for item in value]
    if type(value) is tuple:
        return tuple(function(item) for item in value)
    return value
