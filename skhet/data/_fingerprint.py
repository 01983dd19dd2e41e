"""Telling a teacher's model from any other, so that stored scores are never stale."""

import inspect
import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import partial
from numbers import Number
from types import CodeType

import joblib

from skhet.data._teacher_answers import SCORING_METHODS


def model_fingerprint(model: object, name: str | None) -> str | None:
    """Return a hash that is the same in any process, or None if there can be none.

    That of a function covers its source, and the data and models that it reads.
    """
    with suppress(Exception):  # locks, sockets and C objects each raise their own
        if inspect.isfunction(model):
            model = _dependencies(model, model.__globals__)
        return joblib.hash([name, model])
    return None


def _dependencies(
    value: object, scope: dict[str, object], outer: tuple[int, ...] = ()
) -> object:
    """Return the data, models and functions of the module `scope` behind a value.

    Other objects, such as a service's client, change with use and are left out. `outer`
    has the ids of the values that hold this one, which ends a cycle.
    """
    if id(value) in outer:
        return None
    follow = partial(_dependencies, scope=scope, outer=(*outer, id(value)))
    if inspect.isfunction(value) and value.__globals__ is scope:
        source = inspect.getsource(value)
        # `getclosurevars` misses the globals that a comprehension reads.
        names = _names_in_code(value.__code__)
        variables = {name: scope[name] for name in names if name in scope}
        variables |= inspect.getclosurevars(value).nonlocals
        return follow([source, value.__defaults__, value.__kwdefaults__, variables])
    if inspect.ismethod(value):
        return [value.__name__, follow(value.__self__)]
    if isinstance(value, Mapping):
        return follow(list(value.items()))
    if isinstance(value, list | tuple):
        return list(map(follow, value))
    if isinstance(value, Set):
        return sorted(map(follow, value), key=str)
    if _is_model_or_data(value):
        # Each part is hashed alone, as a pickle also tells which parts are one object.
        return joblib.hash(value)
    return None


def _is_model_or_data(value: object) -> bool:
    if isinstance(value, Number | str | bytes | re.Pattern | os.PathLike):
        return True
    methods = (*SCORING_METHODS, "fit", "__array__")
    return any(hasattr(type(value), method) for method in methods)


def _names_in_code(code: CodeType) -> list[str]:
    """Return the global names and attributes that the code, or code inside it, uses."""
    names = list(code.co_names)
    for nested in filter(inspect.iscode, code.co_consts):
        names += _names_in_code(nested)
    return names
