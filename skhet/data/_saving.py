"""Estimator state that survives saving, later releases and errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Raise this whenever saved attributes change, and migrate in `read_state`.
FORMAT_VERSION = 1
_VERSION_KEY = "_skhet_format_version"


def stamp_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `state` that carries the format version."""
    return {**state, _VERSION_KEY: FORMAT_VERSION}


def read_state(state: dict[str, Any], owner: object) -> dict[str, Any]:
    """Return saved `state` as this release expects it."""
    state = dict(state)
    version = state.pop(_VERSION_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {type(owner).__name__} was saved in format version {version} by a "
            f"newer skhet; this one reads up to version {FORMAT_VERSION}. Upgrade "
            "skhet to load it."
        )
    return state


class VersionedStateMixin:
    """Stamp and check the format version. List it before `BaseEstimator`."""

    def __getstate__(self) -> dict[str, Any]:
        return stamp_state(super().__getstate__())  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(read_state(state, self))  # type: ignore[misc]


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
