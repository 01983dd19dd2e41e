"""A label log that people share: who owns each step, and which rows are reserved.

An owner is a named person, or else a run: one learner, from its `fit` or loading on.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import psutil

from skhet._exceptions import warn
from skhet.active._answers import find_classes, read_answers, read_class
from skhet.active._estimators import id_position, setting
from skhet.active._identity import RowFinder, RowIndex
from skhet.active._journal import LEASE_SECONDS, Claim, Journal
from skhet.active._log import (
    NOBODY,
    Event,
    LabelLog,
    Labels,
    Seeds,
    all_members,
    as_positions,
    members,
    relabelled_rows,
)
from skhet.active._rows import pack_rows, unpack_rows
from skhet.data._labels import read_classes

_N_SHOWN = 10
_PERSON, _RUN = "person:", "run:"
_live_runs: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


class Person(NamedTuple):
    """Who takes a step."""

    name: str | None
    owner: str

    def event(
        self, action: str, row: int | None, label: Any = None, owner: str | None = None
    ) -> Event:
        """Return this person's step, for themselves or for another `owner`."""
        owner = self.owner if owner is None else owner
        return Event(action, row, label, annotator=self.name, owner=owner)


class LabelStore:
    """A learner's log, kept in step with its journal. All changes go through `record`.

    `lock` guards both, and is never held during a fit. `opened` is the `journal`
    parameter that was last used, and the file that it stood for.
    """

    def __init__(self, learner: Any, log: LabelLog, is_simulated: bool = False) -> None:
        # Weak, so that a run's claims lapse as soon as its learner is dropped.
        self.learner = weakref.proxy(learner)
        self.log, self.is_simulated, self.lock = log, is_simulated, threading.RLock()
        self.journal: Journal | None = None
        self.opened: tuple[str, str] | None = None
        self._claims: dict[str, Claim] = {}  # while there is no journal
        self._reported_strays: Labels = {}
        self._steps, self._run = count(), uuid4().hex
        _live_runs[self._run] = self

    def person(self, annotator: Any = None) -> Person:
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
            log, batch = self.log, batch or uuid4().hex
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
                if journal := self._open_journal():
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
                    f"{len(lost)} answer(s) in the journal {self.learner.journal} "
                    "match no row of X. They are kept, and apply once their rows are "
                    "back. To let answers follow rows that are edited, set id_column "
                    "before the edit."
                )
            find_classes(self.learner, log)
        return log

    def _open_journal(self) -> Journal | None:
        """Follow the learner's `journal`, and read all of it if the rows are new."""
        learner, log = self.learner, self.log
        if learner.journal is None or learner.simulate or self.is_simulated:
            self.journal = None
            return None
        given, named = os.fspath(learner.journal), setting(learner, "classes")
        classes = set() if named is None else set(read_classes(named).tolist())
        if self.journal is None or self.opened is None or self.opened[0] != given:
            journal = Journal(self._locate(given))
            seeded = {*all_members(log.seeds.labels.values()), *log.seeds.classes}
            journal.check_task(classes or seeded, bool(classes), log.has_tags)
            self.journal, self.opened = journal, (given, str(journal.path))
        accepted = frozenset(classes) or None
        if accepted and all(isinstance(label, str) for label in classes):
            accepted |= frozenset(range(len(classes)))  # integer codes for the names
        finder = self.journal.finder
        if finder is None or finder.index is not log.index or accepted != log.accepted:
            finder = RowFinder(log.index, id_position(learner, log.rows))
            events = self.journal.read_all(finder, log.events)
            self.log = log.replayed(events, accepted)
            self._warn_of_conflicts(list(set(events).difference(log.events)))
        return self.journal

    def _locate(self, given: str) -> Path:
        """Return the journal's path. A loaded learner must find its earlier file."""
        path = Path(given).expanduser().absolute()
        if self.opened is None or self.opened[0] != given or path.exists():
            return path
        if (earlier := Path(self.opened[1] or path)).exists():
            return earlier
        raise FileNotFoundError(
            f"This learner was saved with the journal {given}, which is not at {path}. "
            "Move it there, or call set_params(journal=...) with its path, a new path, "
            "or None. The answers that were saved with the learner are kept."
        )

    def _warn_of_conflicts(self, arrived: list[Event]) -> None:
        log, seeds, journal = self.log, self.log.seeds.labels, self.learner.journal
        if log.strays.items() - self._reported_strays.items():
            warn(
                f"{len(log.strays)} answer(s) in the journal {journal} are not in "
                f"classes ({_listed(log.strays)}). They are kept, but do not count. "
                "Correct them with label, unlabel or remove_class, or call add_class."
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
                f"from the journal {journal}, which wins. To change its answers, call "
                "label."
            )

    def answer(
        self, rows: Any, y: Any, who: Person, *, settle: bool = False, batch: str = ""
    ) -> Labels:
        """Record and return the answers that are not blank, if all are valid."""
        with self.lock:
            # Keep the answers even if the journal fails. The second `record` raises.
            with suppress(OSError):
                self.record([])
            labels, new_tags = read_answers(self.learner, self.log, rows, y)
            events = [who.event("add_class", None, tag) for tag in new_tags]
            events += [who.event("label", row, label) for row, label in labels.items()]
            for row in labels:
                owners = self.log.answers.get(row, {})
                for owner in owners if settle else self._own(owners, who):
                    if owner != who.owner:
                        events.append(who.event("unlabel", row, owner=owner))
            self.record(events, batch)
        return labels

    def take_back(self, action: str, rows: list[int], annotator: Any) -> None:
        """Record "unlabel" or "unskip" for this person's own steps."""
        who = self.person(annotator)
        with self.synced() as log:
            steps, events = log.answers if action == "unlabel" else log.skips, []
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

    def add_class(self, label: Any, description: Any, annotator: Any) -> None:
        """Record a class, and its description if there is one."""
        if not isinstance(description, str | None):
            raise TypeError(f"description must be a text or None; got {description!r}.")
        who = self.person(annotator)
        with self.synced() as log:
            label = read_class(self.learner, log, label)
            events = [who.event("add_class", None, label)]
            if text := (description or "").strip():
                events.append(who.event("describe_class", None, (label, text)))
            self.record(events)

    def remove_class(self, label: Any, heir: Any, annotator: Any) -> None:
        """Take a class from every answer and seed, and put any `heir` in its place."""
        who = self.person(annotator)
        with self.synced() as log:
            standing = [
                log.events[i] for own in log.answers.values() for i in own.values()
            ]
            for row in sorted(log.standing_seeds.keys() - log.answers.keys()):
                standing.append(Event("label", row, log.standing_seeds[row]))
            known = {*all_members(event.label for event in standing)}
            known.update(find_classes(self.learner, log).tolist())
            label = label if label in known else read_class(self.learner, log, label)
            heirs = [] if heir is None else [read_class(self.learner, log, heir)]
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

    def audit(self, n: int, annotator: Any, seed: int) -> np.ndarray:
        """Return `n` open rows of the audit, reserved for any `annotator`."""
        draw = partial(self._draw_audit, n, seed, who := self.person(annotator))
        self.record([])
        return draw([]) if annotator is None else self.reserve(who, draw)

    def _draw_audit(self, n: int, seed: int, who: Person, claimed: Any) -> np.ndarray:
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

    def to_state(self) -> dict[str, Any]:
        log, seeds = self.log, self.log.seeds
        return {
            "rows": pack_rows(log.rows),
            "ignored": list(log.index.ignored),
            "seed_positions": as_positions(seeds.labels),
            "seed_labels": list(seeds.labels.values()),
            "seed_classes": list(seeds.classes),
            "multilabel": seeds.multilabel,
            "guesses": {name: cells.tolist() for name, cells in seeds.guesses.items()},
            "events": [list(event) for event in log.events],
            "accepted": None if log.accepted is None else list(log.accepted),
            "is_simulated": self.is_simulated,
            "journal": self.opened,
        }

    @classmethod
    def from_state(cls, learner: Any, state: dict[str, Any]) -> "LabelStore":
        positions = state["seed_positions"].tolist()
        seeds = Seeds(
            dict(zip(positions, state["seed_labels"], strict=True)),
            tuple(state["seed_classes"]),
            state["multilabel"],
            {name: np.fromiter(own, object) for name, own in state["guesses"].items()},
        )
        log = LabelLog(
            RowIndex(unpack_rows(state["rows"]), state["ignored"]),
            seeds,
            [Event(*event) for event in state["events"]],
            None if state["accepted"] is None else frozenset(state["accepted"]),
        )
        store = cls(learner, log, state["is_simulated"])
        store.opened = state["journal"]
        return store


def _has_ended(owner: str) -> bool:
    """Tell whether `owner` is a run whose learner or process is gone."""
    if not owner.startswith(_RUN):
        return False
    _, process, run = owner.split(":")
    if int(process) == os.getpid():
        return run not in _live_runs
    return not psutil.pid_exists(int(process))


def _listed(labels: Labels) -> str:
    shown = [f"row {row}: {labels[row]!r}" for row in sorted(labels)[:_N_SHOWN]]
    return ", ".join(shown) + (", ..." if len(labels) > _N_SHOWN else "")
