"""A hash of arguments that changes when the user's code in them is edited.

A pickle, and so `joblib.hash`, holds a function or a class by its name alone, and
refuses a lambda.
"""

import dis
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
_ADDERS = {"append", "extend", "add", "update", "setdefault"}


def fingerprint(value: Any) -> str:
    """Hash `value`, with the code of the user's functions and classes inside it.

    That covers their defaults, their closures, and the globals that they read. What
    an installed package defines counts by its name and the package's version.
    """
    return fingerprint_and_definitions(value)[0]


def fingerprint_and_definitions(value: Any) -> tuple[str, list[Any]]:
    """Also return those functions and classes, in an order that the hash fixes."""
    hasher = _CodeHasher({})
    return hasher.hash(value), [found for _, found in hasher.seen.values()]


class _CodeHasher(NumpyHasher):
    def __init__(self, seen: dict[int, tuple[int, Any]]) -> None:
        super().__init__(coerce_mmap=True)
        self.seen = seen

    def save(self, obj: Any) -> None:
        if isinstance(obj, ModuleType):
            obj = f"module {obj.__name__} {_version(obj.__name__)}"
        elif isinstance(obj, CodeType):
            obj = ("code", obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames)
        elif isinstance(obj, frozenset):
            # joblib orders a set, but not this, whose order differs between processes.
            obj = ("frozenset", set(obj))
        elif isinstance(obj, FunctionType | type) or _is_decorated(obj):
            obj = self._describe(obj)
        super().save(obj)

    def _describe(self, definition: Any) -> str:
        module = getattr(definition, "__module__", None) or ""
        name = f"{module}.{getattr(definition, '__qualname__', '')}"
        if "<" not in name and _is_installed(module):
            return f"{name} {_version(module)}"
        if id(definition) in self.seen:
            return f"{name} {self.seen[id(definition)][0]}"
        self.seen[id(definition)] = len(self.seen), definition
        if isinstance(definition, type):
            parts = _class_parts(definition)
        elif isinstance(definition, FunctionType):
            parts = _function_parts(definition, not _is_installed(module))
        else:
            parts = [definition.__wrapped__]
        return " ".join([name, *map(self._hash_part, parts)])

    def _hash_part(self, part: Any) -> str:
        try:
            return _CodeHasher(self.seen).hash(part)
        except Exception:  # a lock, a connection or a model in C: whatever it raises
            return type(part).__qualname__


def _is_decorated(obj: Any) -> bool:
    """Tell a function inside an object such as `lru_cache` makes."""
    return callable(obj) and "__wrapped__" in getattr(obj, "__dict__", ())


def _is_installed(module: str) -> bool:
    if module.partition(".")[0] in ("skhet", *sys.stdlib_module_names):
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (
        file.startswith(_STANDARD_LIBRARY) or "-packages" in file
    )


def _version(module: str) -> str:
    package = sys.modules.get(module.partition(".")[0])
    return str(getattr(package, "__dict__", {}).get("__version__", ""))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _written_names(functions: Iterable[FunctionType]) -> set[str]:
    """Return what the code keeps its own counts, logs and caches in."""
    written = set()
    for code in (code for f in functions for code in _codes(f.__code__)):
        for first, second in pairwise(dis.get_instructions(code)):
            if first.opname in _STORES or (
                second.opname in ("LOAD_ATTR", "LOAD_METHOD")
                and second.argval in _ADDERS
            ):
                written.add(first.argval)
    return written


def _function_parts(function: FunctionType, with_globals: bool) -> list[Any]:
    code = function.__code__
    names = sorted({name for inner in _codes(code) for name in inner.co_names})
    scope = function.__globals__ if with_globals else {}
    read = {name: scope[name] for name in names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            read[name] = cell.cell_contents
    for module in [value for value in read.values() if isinstance(value, ModuleType)]:
        if not _is_installed(module.__name__):
            used = [name for name in names if name in vars(module)]
            read |= {f"{module.__name__}.{name}": vars(module)[name] for name in used}
    written = _written_names([function])
    inputs = [value for name, value in read.items() if name not in written]
    return [code, function.__defaults__, function.__kwdefaults__, *inputs]


def _class_parts(cls: type) -> list[Any]:
    members = {
        name: getattr(member, "__func__", None) or getattr(member, "fget", member)
        if isinstance(member, staticmethod | classmethod | property)
        else member
        for name, member in sorted(vars(cls).items())
    }
    methods = [m for m in members.values() if isinstance(m, FunctionType)]
    written = _written_names(methods)
    # Python, and pickling itself, add dunder attributes as they go.
    others = [
        member
        for name, member in members.items()
        if not (name in written or name.startswith("__"))
        and not isinstance(member, FunctionType)
    ]
    return [*cls.__bases__, *methods, *others]
