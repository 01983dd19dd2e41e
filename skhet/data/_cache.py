"""The `memory` parameter: a cache that no upgrade leaves stale."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import sklearn
from sklearn.utils.validation import check_memory


def read_memory(memory: Any) -> Any:
    """Return the `joblib.Memory` for a `memory` parameter, which may be a path."""
    is_path = isinstance(memory, os.PathLike)
    return check_memory(os.fspath(memory) if is_path else memory)


def cached_call(
    memory: Any, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """Call `function` through a `joblib.Memory`. `verbose` is not part of the key."""
    unkeyed = {"verbose": kwargs.pop("verbose")} if "verbose" in kwargs else {}
    call = memory.cache(_call, ignore=["unkeyed"])
    return call(function, args, kwargs, unkeyed, _code_version())


def _call(
    function: Callable[..., Any], args: Any, kwargs: Any, unkeyed: Any, version: str
) -> Any:
    return function(*args, **kwargs, **unkeyed)


@cache
def _code_version() -> str:
    """joblib sees only the cached function's own code, not that of what it calls."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return joblib.hash([sklearn.__version__, *(file.read_bytes() for file in files)])
