"""The answer store: the log and its journal, claims on rows, and undo."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count, takewhile
from pathlib import Path
from uuid import uuid4

import numpy as np

from skhet._exceptions import InputError, OverruledLabelWarning, RowChangedError, warn
from skhet.active._answers import read_new_answers
from skhet.active._audit import draw_audit, followers_in, release_followers
from skhet.active._claims import (
    LEASE_SECONDS,
    Claim,
    Person,
    Run,
    drop_lapsed,
    is_named,
    keys_of_others,
)
from skhet.active._classes import find_classes, read_class
from skhet.active._columns import id_position, shown_kinds
from skhet.active._finder import RowFinder
from skhet.active._journal import Journal, JournalRestoredError
from skhet.active._log import (
    NOBODY,
    Event,
    LabelLog,
    Turn,
    all_members,
    as_positions,
    members,
    relabelled_rows,
)
from skhet.active._settings import LearnerSettings, SettingsSource
from skhet.active._types import GivenLabels, RowLabel, RowLabels
from skhet.target._classes import read_classes

_N_SHOWN = 10
# A class must exist before its answers, and a row be without a label before its skip.
_UNDO_RANKS = {"add_class": 0, "skip": 2}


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
        self._run = Run()
        self._ranking = as_positions([])  # the best rows to ask for, when last ranked
        # Since the answers were last listed: who settled each row, or changed it from
        # another learner.
        self._changed_by: dict[int, str] = {}

    @property
    def settings(self) -> LearnerSettings:
        return self.read_settings()

    def person(self, annotator: str | None = None) -> Person:
        return self._run.person(annotator)

    @contextmanager
    def synced(self) -> Iterator[LabelLog]:
        """Hold the lock, and yield the log with the journal's latest events."""
        with self.lock:
            self.record([])
            yield self.log

    @contextmanager
    def looked_at(self) -> Iterator[LabelLog]:
        """As `synced`, for a caller who sees the answers, and may then settle them."""
        with self.synced() as log:
            self._changed_by.clear()
            yield log

    def record(
        self, events: list[Event], batch: str = "", actor: Person | None = None
    ) -> None:
        """Commit events, as part of any `batch`, and take up those of others.

        With an `actor`, they are one turn, which that person can undo.
        """
        with self.lock:
            log = self.log
            batch = batch or uuid4().hex
            turn = uuid4().hex if actor else ""
            actor_name = actor.owner if actor else NOBODY
            # Record each seed that an answer replaces. A later `fit` can then tell that
            # seed from a label that was exported from the answer.
            marks = {
                row: event._replace(action="replace_seed", label=log.seeds.labels[row])
                for event in events
                for row in relabelled_rows([event])
                if row in log.standing_seeds and row not in log.replaced_seeds
            }
            events = [
                event._replace(
                    batch=batch, step=next(self._steps), turn=turn, actor=actor_name
                )
                for event in [*marks.values(), *events]
            ]
            arrived: list[Event] = []
            try:
                arrived = self._exchange(events)
            except BaseException:
                # The next call reads the file in full, and adds what it lacks.
                if self.journal is not None:
                    self.journal.finder = None
                raise
            finally:
                self.log.extend(arrived + events)
            self._changed_by |= _last_actors(arrived)
            self._warn_of_conflicts(arrived)

    def _exchange(self, events: list[Event]) -> list[Event]:
        journal = self._open_journal()
        if journal is None:
            return []
        try:
            return journal.exchange(events)
        except JournalRestoredError:
            journal.finder = None
            return self._exchange(events)

    def resume(self) -> LabelLog:
        """Take up the journal's answers, and refuse those of no valid class."""
        with self.synced() as log:
            if self.journal and self.journal.unmatched:
                _warn_of_unmatched(self.journal)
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
            kinds = shown_kinds(settings, log.rows)
            finder = RowFinder(log.index, id_position(settings, log.rows), kinds)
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
                OverruledLabelWarning,
                in_python="To change its answers, call label.",
            )

    def answer(
        self,
        rows: Sequence[int] | np.ndarray,
        y: GivenLabels,
        who: Person,
        *,
        settle: bool = False,
        seen: int | None = None,
        batch: str = "",
    ) -> RowLabels:
        """Record and return the answers that are not blank, if all are valid."""
        with self.lock:
            # Keep the answers even if the journal fails. The second `record` raises.
            with suppress(OSError):
                self.record([])
            labels, new_tags = read_new_answers(self.settings, self.log, rows, y)
            if settle:
                self._check_unchanged(labels, who, seen)
            events = [who.event("add_class", None, tag) for tag in new_tags]
            events += [who.event("label", row, label) for row, label in labels.items()]
            for row in labels:
                owners = self.log.answers.get(row, {})
                for owner in owners if settle else self._own(owners, who):
                    if owner != who.owner:
                        events.append(who.event("unlabel", row, owner=owner))
                if settle:
                    events.append(who.event("settle", row))
                    self._changed_by[row] = who.owner
            if labels:
                pairs = [pair for own in self.log.followers.values() for pair in own]
                events += release_followers(self.log, pairs, as_positions(labels), who)
                events += self.size_events()
            self.record(events, batch, who)
        return labels

    def _check_unchanged(self, rows: RowLabels, who: Person, seen: int | None) -> None:
        """Refuse rows that others have changed after the first `seen` events."""
        changed_by = (
            self._changed_by if seen is None else _last_actors(self.log.events[seen:])
        )
        changed = [row for row in rows if changed_by.pop(row, who.owner) != who.owner]
        if changed:
            raise RowChangedError(
                "Someone else has answered or settled this since you looked, so "
                "nothing was changed. Look at their answer, and settle it again if you "
                "still want to.",
                in_python=f"The rows are {changed[:_N_SHOWN]}; see answers().",
            )

    def size_events(self) -> list[Event]:
        """Return the event that records how many rows are held, if that has changed."""
        if len(self.log) in self.log.sizes[-1:]:
            return []
        return [Event("hold", None, len(self.log))]

    def skip(self, rows: list[int], who: Person) -> None:
        self.record([who.event("skip", row) for row in rows], actor=who)

    def undo(self, who: Person) -> np.ndarray:
        """Take back this person's last turn, and return the rows that it changed."""
        with self.synced() as log:
            turns = (
                (name, turn)
                for name, turn in reversed(log.turns.items())
                if turn.inverse and self._is_own(turn.actor, turn.batch, who)
            )
            name, turn = next(turns, ("", None))
            if turn is None:
                raise InputError("There is nothing to undo.")
            inverse = _still_reversible(log, turn)
            removals = [event for event in inverse if event.action == "remove_class"]
            events = _with_present_classes(
                log, [event for event in inverse if event not in removals], who
            )
            self.record([*events, who.event("undo", label=name)])
            # A class that others have used meanwhile stays.
            self.record([e for e in removals if not self.log.count(e.label)])
        rows = dict.fromkeys(event.position for event in events)
        return as_positions(row for row in rows if row is not None)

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
            self.record(events, actor=who)

    def _own(self, owners: dict[str, int], who: Person) -> list[str]:
        """Return the `owners` whose steps `who` may take back."""
        return [
            owner
            for owner, number in owners.items()
            if self._is_own(owner, self.log.events[number].batch, who)
        ]

    def _is_own(self, owner: str, batch: str, who: Person) -> bool:
        """Tell whether `who` may take back a step of this `owner` and `batch`.

        An unnamed person also owns the unnamed steps from before the journal was
        opened, so that undo works after a restart.
        """
        is_later = self.journal is not None and batch in self.journal.later_batches
        return owner == who.owner or not (who.name or is_named(owner) or is_later)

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
            is_new = label not in find_classes(self.settings, log).tolist()
            self.record(events, actor=who if is_new else None)

    def remove_class(
        self, label: RowLabel, heir: RowLabel, annotator: str | None
    ) -> None:
        """Take a class from every answer and seed, and put any `heir` in its place."""
        who = self.person(annotator)
        with self.synced() as log:
            if heir is None and log.review is not None:
                raise InputError(
                    "A review has fixed the model's labels, so a class can only be "
                    "renamed or merged. To remove it, end the review first.",
                    in_python="Call resume_labelling().",
                )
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
            events = [who.event("merge_class", None, (label, heir)) for heir in heirs]
            for heir in set(heirs) - known:
                events.append(who.event("add_class", None, heir))
                if label in log.descriptions:
                    described = heir, log.descriptions[label]
                    events.append(who.event("describe_class", None, described))
            for old in (event for event in standing if label in members(event.label)):
                if isinstance(old.label, tuple):
                    tags = tuple(sorted({*old.label, *heirs} - {label}))
                    events.append(old._replace(label=tags))
                elif heirs:
                    events.append(old._replace(label=heirs[0]))
                else:
                    events.append(who.event("unlabel", old.position, owner=old.owner))
            self.record([*events, who.event("remove_class", None, label)], actor=who)

    def audit(self, n: int, annotator: str | None, seed: int) -> np.ndarray:
        """Return `n` open rows of the audit, reserved for any `annotator`."""
        who = self.person(annotator)
        with self.synced() as log:
            with self._live_claims() as claims:
                claimed = [] if annotator is None else keys_of_others(claims, who)
            waiting = log.index.without(log.open_audit, claimed)
            self.record(draw_audit(log, n - len(waiting), seed, who))
            if annotator is None:
                return self.log.open_audit[:n]
            return self.deal(who, self.log.open_audit, n)

    def end_review(self, who: Person) -> None:
        """End any review, and release the audit's rows that it would have reached."""
        with self.synced() as log:
            if log.review is None:
                return
            pairs = list(followers_in(log, log.review.doubtful_rows))
            events = release_followers(log, pairs, as_positions(log.training), who)
            self.record([*events, who.event("end_review")])

    def follow(self, ranked: np.ndarray, who: Person) -> None:
        """Record the followers in a ranking, if they have changed; see `_audit`."""
        with self.lock:
            pairs = followers_in(self.log, ranked)
            if pairs != self.log.followers.get(who.owner, ()):
                self.record([who.event("follow", label=pairs)])

    def set_ranking(self, rows: np.ndarray) -> None:
        self._ranking = rows

    def next_row(self, who: Person, seed: int) -> int | None:
        """Reserve one row: of the audit, else of any review, else of the pool."""
        with self.synced() as log:
            rows = log.open_checks
            if not rows.size and log.review is None:
                # Random rows follow the ranked ones, in case a refit takes long.
                shuffled = np.random.RandomState([seed, 2]).permutation(len(log))
                rows = np.concatenate([self._ranking, shuffled])
                rows = rows[np.isin(rows, log.pool)]
            return next(iter(self.deal(who, rows, 1).tolist()), None)

    def deal(self, who: Person, rows: np.ndarray, n: int) -> np.ndarray:
        """Reserve the first `n` of the rows: one's own, and then those nobody has.

        If others have all of them they are dealt again, so that anyone can finish.
        """
        index = self.log.index
        with self._live_claims() as claims:
            free = index.without(rows, keys_of_others(claims, who))
            rows = free if free.size else rows
            own = np.array(claims.pop(who.owner, Claim([], 0)).keys, dtype=np.uint64)
            is_new = ~np.isin(index.keys[rows], own)
            rows = rows[np.argsort(is_new, kind="stable")[:n]]
            keys = index.keys[rows].tolist()
            claims[who.owner] = Claim(keys, time.time() + LEASE_SECONDS)
        return rows

    def note_shown(self, positions: list[int]) -> None:
        """Record the reserved rows that are seen with suggestions, for the audit."""
        with self.synced() as log:
            with self._live_claims() as claims:
                claimed = {key for claim in claims.values() for key in claim.keys}
            rows = [
                row
                for row in dict.fromkeys(positions)
                if int(log.index.keys[row]) in claimed
                and not (row in log.shown or row in log.audit or row in log.training)
            ]
            if rows:
                self.record([Event("show", row) for row in rows])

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
                claimed = keys_of_others(claims, who)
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
            drop_lapsed(claims)
            yield claims


def _last_actors(events: list[Event]) -> dict[int, str]:
    """Return who last changed the answers of each row."""
    return {
        event.position: event.actor
        for event in events
        if event.action in ("label", "unlabel") and event.position is not None
    }


def _still_reversible(log: LabelLog, turn: Turn) -> list[Event]:
    """Return a turn's inverse, but spare the answers that others have given since."""
    if any(event.action == "absent" for event in turn.events):
        raise InputError(
            "Your last step concerns rows that are not here, so it cannot be undone "
            "until they are back."
        )
    renewed = {
        (event.position, event.owner)
        for event in turn.events
        if event.action in ("label", "unlabel")
        and event.owner != turn.actor
        and log.answer_of(event.position, event.owner) != log.present_label(event.label)
    }
    inverse = [e for e in turn.inverse if (e.position, e.owner) not in renewed]
    return sorted(inverse, key=lambda event: _UNDO_RANKS.get(event.action, 1))


def _with_present_classes(
    log: LabelLog, events: list[Event], who: Person
) -> list[Event]:
    """Give earlier answers the classes' present names, and add back removed classes."""
    if any(event.action == "add_class" for event in events):
        return events  # they take back a removal
    events = [
        event._replace(label=log.present_label(event.label))
        if event.action == "label"
        else event
        for event in events
    ]
    used = all_members(event.label for event in events if event.action == "label")
    gone = [name for name in set(used) if not log.added_classes.get(name, True)]
    return [*(who.event("add_class", label=name) for name in gone), *events]


def _warn_of_unmatched(journal: Journal) -> None:
    message = (
        f"{len(journal.unmatched)} answer(s) in the journal {journal.path} match no "
        "row. They are kept, and apply once their rows are back."
    )
    columns = " and ".join(map(repr, journal.changed_columns()))
    if not columns:
        warn(message)
        return
    warn(
        f"{message} The column {columns} has changed or gone. Put it back as it was, "
        "or name a column that gives each row an id of its own.",
        in_python="That is the parameter id_column.",
    )


def _listed(labels: RowLabels) -> str:
    shown = [f"row {row}: {labels[row]!r}" for row in sorted(labels)[:_N_SHOWN]]
    return ", ".join(shown) + (", ..." if len(labels) > _N_SHOWN else "")
