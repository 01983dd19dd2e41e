"""The `memory` parameter: a cache that no upgrade or edit leaves stale."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import sklearn
from sklearn.utils.validation import check_memory

_LIBRARIES = {"skhet", "sklearn", "numpy", "scipy", "pandas", "pyarrow", "polars"}
_LIBRARIES |= sys.stdlib_module_names


def read_memory(memory: Any) -> Any:
    """Return the `joblib.Memory` for a `memory` parameter, which may be a path."""
    is_path = isinstance(memory, os.PathLike)
    return check_memory(os.fspath(memory) if is_path else memory)


def cached_call(
    memory: Any, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """Call `function` through a `joblib.Memory`. `verbose` is not part of the key.

    joblib knows code only by its name, so a call that is given any of the user's own,
    such as a tokenizer, is made every time.
    """
    keyed = {name: value for name, value in kwargs.items() if name != "verbose"}
    if getattr(memory, "location", "") is None or _holds_user_code([args, keyed]):
        return function(*args, **kwargs)
    key = joblib.hash([function, args, keyed, _code_version()])
    return cached(memory, key, lambda: function(*args, **kwargs))


def cached(memory: Any, key: str, compute: Callable[[], Any]) -> Any:
    """Return what `memory` holds under this key, or else compute and store it."""
    stored = memory.cache(_stored, ignore=["compute"])
    try:
        return stored(key, compute)
    except UnicodeDecodeError:  # joblib mends a damaged result, but not its own index
        stored.clear(warn=False)
        return stored(key, compute)


def _stored(key: str, compute: Callable[[], Any]) -> Any:
    return compute()


def _holds_user_code(value: Any) -> bool:
    class LibraryPickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            is_code = isinstance(part, FunctionType | type)
            if is_code and str(part.__module__).partition(".")[0] not in _LIBRARIES:
                raise pickle.PicklingError
            return NotImplemented

    try:
        LibraryPickler(io.BytesIO(), 5, buffer_callback=lambda _: None).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return True
    return False


@cache
def _code_version() -> str:
    """joblib sees only the cached function's own code, not that of what it calls."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return joblib.hash([sklearn.__version__, *(file.read_bytes() for file in files)])
