"""A label log that people share: who owns each step, and which rows are reserved.

An owner is a named person, or else a run: one learner, from its `fit` or loading on.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import psutil

from skhet._exceptions import warn
from skhet.active._answers import read_new_answers
from skhet.active._classes import find_classes, read_class
from skhet.active._columns import id_position
from skhet.active._identity import RowFinder
from skhet.active._journal import LEASE_SECONDS, Claim, Journal
from skhet.active._log import (
    NOBODY,
    Event,
    LabelLog,
    all_members,
    members,
    relabelled_rows,
)
from skhet.active._settings import LearnerSettings, SettingsSource
from skhet.active._types import GivenLabels, RowLabel, RowLabels
from skhet.target._classes import read_classes

_N_SHOWN = 10
_PERSON = "person:"
_RUN = "run:"
_live_runs: weakref.WeakValueDictionary[str, "LabelStore"] = (
    weakref.WeakValueDictionary()
)


class Person(NamedTuple):
    """Who takes a step."""

    name: str | None
    owner: str

    def event(
        self,
        action: str,
        row: int | None,
        label: RowLabel = None,
        owner: str | None = None,
    ) -> Event:
        """Return this person's step, for themselves or for another `owner`."""
        owner = self.owner if owner is None else owner
        return Event(action, row, label, annotator=self.name, owner=owner)


class LabelStore:
    """A learner's log, kept in step with its journal. All changes go through `record`.

    `lock` guards both, and is never held during a fit. `opened` is the `journal`
    parameter that was last used, and the file that it stood for.
    """

    def __init__(
        self, read_settings: SettingsSource, log: LabelLog, is_simulated: bool = False
    ) -> None:
        self.read_settings = read_settings
        self.log = log
        self.is_simulated = is_simulated
        self.lock = threading.RLock()
        self.journal: Journal | None = None
        self.opened: tuple[str, str] | None = None
        self._claims: dict[str, Claim] = {}  # while there is no journal
        self._reported_strays: RowLabels = {}
        self._steps = count()
        self._run = uuid4().hex
        _live_runs[self._run] = self

    @property
    def settings(self) -> LearnerSettings:
        return self.read_settings()

    def person(self, annotator: str | None = None) -> Person:
        """Return who `annotator` is. A name's case and spacing do not count."""
        if annotator is None:
            return Person(None, f"{_RUN}{os.getpid()}:{self._run}")
        if not (isinstance(annotator, str) and annotator.strip()):
            raise ValueError(f"annotator must be a name or None; got {annotator!r}.")
        name = " ".join(annotator.split())
        return Person(name, _PERSON + name.casefold())

    @contextmanager
    def synced(self) -> Iterator[LabelLog]:
        """Hold the lock, and yield the log with the journal's latest events."""
        with self.lock:
            self.record([])
            yield self.log

    def record(self, events: list[Event], batch: str = "") -> None:
        """Commit events, as part of any `batch`, and take up those of others."""
        with self.lock:
            log = self.log
            batch = batch or uuid4().hex
            # Record each seed that an answer replaces. A later `fit` can then tell that
            # seed from a label that was exported from the answer.
            marks = {
                row: event._replace(action="replace_seed", label=log.seeds.labels[row])
                for event in events
                for row in relabelled_rows([event])
                if row in log.standing_seeds and row not in log.replaced_seeds
            }
            events = [
                event._replace(batch=batch, step=next(self._steps))
                for event in [*marks.values(), *events]
            ]
            arrived: list[Event] = []
            try:
                journal = self._open_journal()
                if journal:
                    arrived = journal.exchange(events)
            except BaseException:
                # The next call reads the file in full, and adds what it lacks.
                if self.journal is not None:
                    self.journal.finder = None
                raise
            finally:
                self.log.extend(arrived + events)
            self._warn_of_conflicts(arrived)

    def resume(self) -> LabelLog:
        """Take up the journal's answers, and refuse those of no valid class."""
        with self.synced() as log:
            if self.journal and (lost := self.journal.unmatched):
                warn(
                    f"{len(lost)} answer(s) in the journal {self.settings.journal} "
                    "match no row of X. They are kept, and apply once their rows are "
                    "back.",
                    in_python="To let answers follow rows that are edited, set "
                    "id_column before the edit.",
                )
            find_classes(self.settings, log)
        return log

    def _open_journal(self) -> Journal | None:
        """Follow the learner's `journal`, and read all of it if the rows are new."""
        settings = self.settings
        log = self.log
        if settings.journal is None or settings.simulate or self.is_simulated:
            self.journal = None
            return None
        given = os.fspath(settings.journal)
        named = settings.classes
        classes = set() if named is None else set(read_classes(named).tolist())
        if self.journal is None or self.opened is None or self.opened[0] != given:
            journal = Journal(self._locate(given))
            seeded = {*all_members(log.seeds.labels.values()), *log.seeds.classes}
            journal.check_task(classes or seeded, bool(classes), log.has_tags)
            self.journal = journal
            self.opened = (given, str(journal.path))
        accepted = frozenset(classes) or None
        if accepted and all(isinstance(label, str) for label in classes):
            accepted |= frozenset(range(len(classes)))  # integer codes for the names
        finder = self.journal.finder
        if finder is None or finder.index is not log.index or accepted != log.accepted:
            finder = RowFinder(log.index, id_position(settings, log.rows))
            events = self.journal.read_all(finder, log.events)
            self.log = log.replayed(events, accepted)
            self._warn_of_conflicts(list(set(events).difference(log.events)))
        return self.journal

    def _locate(self, given: str) -> Path:
        """Return the journal's path. A loaded learner must find its earlier file."""
        path = Path(given).expanduser().absolute()
        if self.opened is None or self.opened[0] != given or path.exists():
            return path
        earlier = Path(self.opened[1])
        if earlier.exists():
            return earlier
        raise FileNotFoundError(
            f"This learner was saved with the journal {given}, which is not at {path}. "
            "Move it there, or call set_params(journal=...) with its path, a new path, "
            "or None. The answers that were saved with the learner are kept."
        )

    def _warn_of_conflicts(self, arrived: list[Event]) -> None:
        log = self.log
        seeds = log.seeds.labels
        if log.strays.items() - self._reported_strays.items():
            warn(
                f"{len(log.strays)} answer(s) in the journal {self.settings.journal} "
                f"are not in classes ({_listed(log.strays)}). They are kept, but do "
                "not count.",
                in_python="Correct them with label, unlabel or remove_class, or call "
                "add_class.",
            )
        self._reported_strays = dict(log.strays)
        if overruled := {
            row: seeds[row]
            for row in seeds.keys() & relabelled_rows(arrived)
            if seeds[row] != log.replaced_seeds.get(row)
            and seeds[row] != log.training.get(row, log.audit_answers.get(row))
        }:
            warn(
                f"{len(overruled)} label(s) given to fit ({_listed(overruled)}) differ "
                f"from the journal {self.settings.journal}, which wins.",
                in_python="To change its answers, call label.",
            )

    def answer(
        self,
        rows: Sequence[int] | np.ndarray,
        y: GivenLabels,
        who: Person,
        *,
        settle: bool = False,
        batch: str = "",
    ) -> RowLabels:
        """Record and return the answers that are not blank, if all are valid."""
        with self.lock:
            # Keep the answers even if the journal fails. The second `record` raises.
            with suppress(OSError):
                self.record([])
            labels, new_tags = read_new_answers(self.settings, self.log, rows, y)
            events = [who.event("add_class", None, tag) for tag in new_tags]
            events += [who.event("label", row, label) for row, label in labels.items()]
            for row in labels:
                owners = self.log.answers.get(row, {})
                for owner in owners if settle else self._own(owners, who):
                    if owner != who.owner:
                        events.append(who.event("unlabel", row, owner=owner))
            self.record(events, batch)
        return labels

    def take_back(self, action: str, rows: list[int], annotator: str | None) -> None:
        """Record "unlabel" or "unskip" for this person's own steps."""
        who = self.person(annotator)
        with self.synced() as log:
            steps = log.answers if action == "unlabel" else log.skips
            events = []
            for row in rows:
                owners = self._own(steps.get(row, {}), who)
                is_seed = action == "unlabel" and row in log.standing_seeds
                if is_seed and who.name is None and NOBODY not in owners:
                    owners.append(NOBODY)
                events += [who.event(action, row, owner=owner) for owner in owners]
            self.record(events)

    def _own(self, owners: dict[str, int], who: Person) -> list[str]:
        """Return the `owners` whose steps `who` may take back.

        Without a name, these include the unnamed steps that were in the journal when
        this learner opened it.
        """
        later = self.journal.later_batches if self.journal else ()
        return [
            owner
            for owner, number in owners.items()
            if owner == who.owner
            or not (
                who.name
                or owner.startswith(_PERSON)
                or self.log.events[number].batch in later
            )
        ]

    def add_class(
        self, label: RowLabel, description: str | None, annotator: str | None
    ) -> None:
        """Record a class, and its description if there is one."""
        if not isinstance(description, str | None):
            raise TypeError(f"description must be a text or None; got {description!r}.")
        who = self.person(annotator)
        with self.synced() as log:
            label = read_class(self.settings, log, label)
            events = [who.event("add_class", None, label)]
            if text := (description or "").strip():
                events.append(who.event("describe_class", None, (label, text)))
            self.record(events)

    def remove_class(
        self, label: RowLabel, heir: RowLabel, annotator: str | None
    ) -> None:
        """Take a class from every answer and seed, and put any `heir` in its place."""
        who = self.person(annotator)
        with self.synced() as log:
            standing = [
                log.events[i] for own in log.answers.values() for i in own.values()
            ]
            for row in sorted(log.standing_seeds.keys() - log.answers.keys()):
                standing.append(Event("label", row, log.standing_seeds[row]))
            known = {*all_members(event.label for event in standing)}
            known.update(find_classes(self.settings, log).tolist())
            label = label if label in known else read_class(self.settings, log, label)
            heirs = [] if heir is None else [read_class(self.settings, log, heir)]
            if label not in known or label in heirs:
                raise ValueError(
                    f"Cannot remove {label!r}: it must be one of the classes "
                    f"{sorted(known, key=str)[:20]}, and differ from merge_into."
                )
            events = [who.event("add_class", None, heir) for heir in heirs]
            for old in (event for event in standing if label in members(event.label)):
                if isinstance(old.label, tuple):
                    tags = tuple(sorted({*old.label, *heirs} - {label}))
                    events.append(old._replace(label=tags))
                elif heirs:
                    events.append(old._replace(label=heirs[0]))
                else:
                    events.append(who.event("unlabel", old.position, owner=old.owner))
            self.record([*events, who.event("remove_class", None, label)])

    def audit(self, n: int, annotator: str | None, seed: int) -> np.ndarray:
        """Return `n` open rows of the audit, reserved for any `annotator`."""
        draw = partial(self._draw_audit, n, seed, who := self.person(annotator))
        self.record([])
        return draw([]) if annotator is None else self.reserve(who, draw)

    def _draw_audit(
        self, n: int, seed: int, who: Person, claimed: list[int]
    ) -> np.ndarray:
        with self.synced() as log:
            waiting = log.index.without(log.open_audit, claimed)[:n]
            # The third number keeps this draw apart from those of the strategies.
            random = np.random.RandomState([seed, len(log.audit), 1])
            shuffled = random.permutation(log.index.without(log.pool, claimed))
            new = log.index.distinct(shuffled)[: n - len(waiting)]
            # Copies of these rows that were drawn before the last one belong to the
            # sample too, which keeps it uniform. They take their original's answer.
            n_drawn = np.flatnonzero(np.isin(shuffled, new)).max(initial=-1) + 1
            drawn = shuffled[:n_drawn].tolist()
            self.record([who.event("audit", row, len(log)) for row in drawn])
        return np.concatenate([waiting, new])

    def reserve(
        self, who: Person, choose: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """Claim the rows that `choose` picks, given the keys of others' claims."""
        with self._live_claims() as claims:
            taken_keys = self.log.index.keys[self.log.taken].tolist()
            if not set(claims.get(who.owner, Claim([], 0)).keys).isdisjoint(taken_keys):
                del claims[who.owner]
            # If nothing was answered since this person's last query, ignoring the
            # claims that were made after it gives this query the same rows.
            earlier = takewhile(who.owner.__ne__, claims)
            claimed = [key for owner in earlier for key in claims[owner].keys]
        while True:
            rows = choose(claimed)
            keys = self.log.index.keys[rows].tolist()
            with self._live_claims() as claims:
                # Someone else may have chosen at the same time.
                others = (owner for owner in claims if owner != who.owner)
                claimed = [key for owner in others for key in claims[owner].keys]
                if set(keys).isdisjoint(claimed):
                    claims[who.owner] = Claim(keys, time.time() + LEASE_SECONDS)
                    return rows

    def release(self, who: Person) -> None:
        """Offer others the rows that this person has left unanswered."""
        with self._live_claims() as claims:
            claims.pop(who.owner, None)

    @contextmanager
    def _live_claims(self) -> Iterator[dict[str, Claim]]:
        held = self.journal.claims() if self.journal else nullcontext(self._claims)
        with self.lock, held as claims:
            for owner, claim in list(claims.items()):
                if claim.until < time.time() or _has_ended(owner):
                    del claims[owner]
            yield claims


def _has_ended(owner: str) -> bool:
    """Tell whether `owner` is a run whose learner or process is gone."""
    if not owner.startswith(_RUN):
        return False
    _, process, run = owner.split(":")
    if int(process) == os.getpid():
        return run not in _live_runs
    return not psutil.pid_exists(int(process))


def _listed(labels: RowLabels) -> str:
    shown = [f"row {row}: {labels[row]!r}" for row in sorted(labels)[:_N_SHOWN]]
    return ", ".join(shown) + (", ..." if len(labels) > _N_SHOWN else "")
