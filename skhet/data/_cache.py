"""The `memory` parameter: a cache that no upgrade or edit leaves stale."""

import io
import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.utils.validation import check_memory

from skhet.data._fingerprint import fingerprint_and_definitions

_UNPICKLABLE = (pickle.PicklingError, TypeError, AttributeError)


def read_memory(memory: Any) -> Any:
    """Return the `joblib.Memory` for a `memory` parameter, which may be a path."""
    is_path = isinstance(memory, os.PathLike)
    return check_memory(os.fspath(memory) if is_path else memory)


def cached_call(
    memory: Any, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """Call `function` through a `joblib.Memory`. `verbose` is not part of the key.

    A call whose arguments or result cannot be pickled is made every time.
    """
    if getattr(memory, "location", "unknown") is None:
        return function(*args, **kwargs)
    keyed = {name: value for name, value in kwargs.items() if name != "verbose"}
    try:
        key, definitions = fingerprint_and_definitions(
            [function, args, keyed, _code_version()]
        )
    except _UNPICKLABLE:
        return function(*args, **kwargs)
    fresh = []

    def compute() -> bytes | None:
        fresh.append(function(*args, **kwargs))
        return _dumps(fresh[0], definitions)

    stored = memory.cache(_stored, ignore=["compute"])(key, compute)
    if fresh:
        return fresh[0]
    return function(*args, **kwargs) if stored is None else _loads(stored, definitions)


def _stored(key: str, compute: Callable[[], bytes | None]) -> bytes | None:
    return compute()


def _dumps(result: Any, definitions: list[Any]) -> bytes | None:
    """Store the caller's functions and classes by number, so that lambdas can be."""
    numbers = {id(definition): n for n, definition in enumerate(definitions)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            return numbers.get(id(obj))

    try:
        Pickler(file := io.BytesIO(), protocol=5).dump(result)
    except _UNPICKLABLE:
        return None
    return file.getvalue()


def _loads(stored: bytes, definitions: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return definitions[number]

    return Unpickler(io.BytesIO(stored)).load()


@cache
def _code_version() -> str:
    """joblib sees only the cached function's own code, not that of what it calls."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return joblib.hash([sklearn.__version__, *(file.read_bytes() for file in files)])
