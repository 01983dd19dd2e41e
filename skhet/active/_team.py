"""Who owns an answer, and which rows are reserved for whom.

The owner is a named person, or else a run: one learner, from its `fit` or loading on.
"""

import os
import time
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

LEASE_SECONDS = 15 * 60
_PERSON, _RUN = "person:", "run:"
_live_runs: WeakValueDictionary[str, "Run"] = WeakValueDictionary()


class Person(NamedTuple):
    """Who takes a step."""

    name: str | None
    owner: str


class Claim(NamedTuple):
    """The keys of the rows that are reserved for one owner, and until when."""

    keys: list[int]
    until: float


class Run:
    """The owner of the steps that are taken without a name."""

    def __init__(self) -> None:
        self.token = uuid4().hex
        _live_runs[self.token] = self

    def person(self, annotator: Any) -> Person:
        """Return who `annotator` is. A name's case and spacing do not count."""
        if annotator is None:
            return Person(None, f"{_RUN}{os.getpid()}:{self.token}")
        if not (isinstance(annotator, str) and annotator.strip()):
            raise ValueError(f"annotator must be a name or None; got {annotator!r}.")
        name = " ".join(annotator.split())
        return Person(name, _PERSON + name.casefold())


def is_named(owner: str) -> bool:
    """Tell a person from a run."""
    return owner.startswith(_PERSON)


def new_claim(keys: Any) -> Claim:
    """Return a claim that begins now."""
    return Claim(list(map(int, keys)), time.time() + LEASE_SECONDS)


def keys_of_others(claims: dict[str, Claim], owner: str) -> list[int]:
    """Drop the claims that have lapsed, and return the keys in those of the others."""
    for other, claim in list(claims.items()):
        if claim.until < time.time() or not (is_named(other) or _is_running(other)):
            del claims[other]
    return [key for other in claims if other != owner for key in claims[other].keys]


def _is_running(owner: str) -> bool:
    """Tell whether a run is alive. Otherwise its claim lapses at once."""
    _, process, token = owner.split(":")
    if int(process) == os.getpid():
        return token in _live_runs
    if os.name != "posix":
        return True  # there, the call below would end the process
    try:
        os.kill(int(process), 0)  # signal 0 only asks whether it exists
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
