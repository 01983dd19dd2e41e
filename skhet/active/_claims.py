"""Claims on rows, so that people who label together get different ones.

An owner is a named person, or else a run: one learner, from its `fit` or loading on.
"""

import os
import time
import weakref
from typing import NamedTuple
from uuid import uuid4

import psutil

from skhet.active._log import Event
from skhet.active._types import RowLabel

# Reserved rows come back once their owner has given no answer for this long.
LEASE_SECONDS = 15 * 60
_PERSON = "person:"
_RUN = "run:"
_live_runs: weakref.WeakValueDictionary[str, "Run"] = weakref.WeakValueDictionary()


class Claim(NamedTuple):
    """The keys of the rows that are reserved for one owner, and until when."""

    keys: list[int]
    until: float


class Person(NamedTuple):
    """Who takes a step."""

    name: str | None
    owner: str

    def event(
        self,
        action: str,
        row: int | None = None,
        label: RowLabel = None,
        owner: str | None = None,
    ) -> Event:
        """Return this person's step, for themselves or for another `owner`."""
        owner = self.owner if owner is None else owner
        return Event(action, row, label, annotator=self.name, owner=owner)

    def at(self, seat: str | None) -> "Person":
        """Return the person at one of several windows, each with its own claim."""
        return self._replace(owner=f"{self.owner}:{seat}") if seat else self


class Run:
    """The owner of the steps that have no name. Its claims end when it is dropped."""

    def __init__(self) -> None:
        self._name = uuid4().hex
        _live_runs[self._name] = self

    def person(self, annotator: str | None) -> Person:
        """Return who `annotator` is. A name's case and spacing do not count."""
        if annotator is None:
            return Person(None, f"{_RUN}{os.getpid()}:{self._name}")
        if not (isinstance(annotator, str) and annotator.strip()):
            raise ValueError(f"annotator must be a name or None; got {annotator!r}.")
        name = " ".join(annotator.split())
        return Person(name, _PERSON + name.casefold())


def is_named(owner: str) -> bool:
    """Tell whether an owner is a named person, and not a run."""
    return owner.startswith(_PERSON)


def drop_lapsed(claims: dict[str, Claim]) -> None:
    """Remove the claims that have run out, or whose learner or process is gone."""
    for owner, claim in list(claims.items()):
        if claim.until < time.time() or _has_ended(owner):
            del claims[owner]


def keys_of_others(claims: dict[str, Claim], who: Person) -> list[int]:
    """Return the keys of the rows that are reserved for anyone but `who`."""
    others = (claim for owner, claim in claims.items() if owner != who.owner)
    return [key for claim in others for key in claim.keys]


def _has_ended(owner: str) -> bool:
    if not owner.startswith(_RUN):
        return False
    _, process, run, *_ = owner.split(":")
    if int(process) == os.getpid():
        return run not in _live_runs
    return not psutil.pid_exists(int(process))
