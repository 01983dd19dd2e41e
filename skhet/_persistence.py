"""Estimator state that survives saving, later releases and errors.

A saved file names public classes only. Fitted helpers go in as the dicts that
`skhet._records` makes of them, so private code can move without breaking anyone's
files. A public class is named by its module, which must therefore stay importable.
"""

import copy
import inspect
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar
from uuid import uuid4

from sklearn.base import BaseEstimator

from skhet import _legacy
from skhet._records import pack, unpack

# Raise this whenever saved state changes, and add a migration to `_legacy`.
FORMAT_VERSION = 4
_VERSION_KEY = "_skhet_format_version"

_Public = TypeVar("_Public")
_Estimator = TypeVar("_Estimator", bound=BaseEstimator)


def public(module: str) -> Callable[[_Public], _Public]:
    """Have a function saved as a member of `module`, wherever it is defined.

    It is not for classes, whose source `inspect` finds only through `__module__`.
    """

    def decorate(member: _Public) -> _Public:
        member.__module__ = module
        return member

    return decorate


def stamp_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `state` that carries the format version."""
    return {**state, _VERSION_KEY: FORMAT_VERSION}


def read_state(state: dict[str, Any], owner: object) -> dict[str, Any]:
    """Return saved `state` in the current format, with every parameter present."""
    state = dict(state)
    version = state.pop(_VERSION_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {type(owner).__name__} was saved in format version {version} by a "
            f"newer skhet; this one reads up to version {FORMAT_VERSION}. Upgrade "
            "skhet to load it."
        )
    state = _legacy.migrate(state, type(owner), version)
    return _default_parameters(type(owner)) | state


def _default_parameters(cls: type) -> dict[str, Any]:
    """Include the bases', which a user's subclass may leave out of its signature."""
    defaults: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        is_ours = base.__module__.partition(".")[0] == "skhet"
        if "__init__" in vars(base) and (is_ours or base is cls):
            parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            defaults |= {
                p.name: p.default for p in parameters if p.default is not p.empty
            }
    return defaults


class VersionedStateMixin:
    """Write and read an estimator's saved state. List it before `BaseEstimator`.

    Attributes are saved under their own names, apart from those in `_saved_helpers`.
    That maps a key of the saved state, which must never change, to the attribute that
    holds fitted helpers. These are saved as records.
    """

    _saved_helpers: ClassVar[Mapping[str, str]] = {}

    def _attributes_to_save(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Override this to leave something out of a file, such as training rows."""
        return attributes

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())  # type: ignore[call-overload]
        state = self._attributes_to_save(attributes)
        for key, attribute in self._saved_helpers.items():
            if attribute in state:
                state[key] = pack(state.pop(attribute))
        return stamp_state(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = read_state(state, self)
        for key, attribute in self._saved_helpers.items():
            if key in attributes:
                attributes[attribute] = unpack(attributes.pop(key))
        super().__setstate__(attributes)  # type: ignore[misc]


class WholeCopyMixin:
    """For estimators whose saved state leaves out rows that a copy must keep."""

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__ = dict(vars(self))
        return copied

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = memo[id(self)] = object.__new__(type(self))
        copied.__dict__ = copy.deepcopy(dict(vars(self)), memo)
        return copied


def clone_sharing(estimator: _Estimator, names: Iterable[str]) -> _Estimator:
    """Clone an estimator, but share the parameters with these names, uncopied."""
    shared = {name: getattr(estimator, name) for name in names}
    without_them = copy.copy(estimator).set_params(**dict.fromkeys(shared))
    return BaseEstimator.__sklearn_clone__(without_them).set_params(**shared)


@contextmanager
def restored_on_error(estimator: object) -> Iterator[None]:
    """Undo the attribute assignments of a block that raises or is interrupted.

    The snapshot is shallow: the block must replace attributes, not mutate them.
    """
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """Yield a file to write, which replaces `path` unless the block raises.

    A new file gets at most the permissions of `mode`, and an old one keeps its own.
    """
    # It keeps the suffix, by which joblib chooses the compression.
    draft = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        draft.touch(mode | stat.S_IWUSR, exist_ok=False)
        with draft.open("r+b") as file:
            if path.exists():
                # Before the write, so that nobody else can read a private file's draft.
                draft.chmod(path.stat().st_mode | stat.S_IWUSR)
            yield draft
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
