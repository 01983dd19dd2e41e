"""A fitted learner's state: a log, with a journal and a model that follow it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from skhet._exceptions import warn
from skhet.active._answers import read_answers, read_class, read_positions, read_seeds
from skhet.active._estimators import (
    check_readable,
    classifier_of,
    domains_in,
    draw_seed,
    id_position,
    ignored_columns,
    setting,
)
from skhet.active._features import PoolFeatures
from skhet.active._frames import pack_rows, unpack_rows
from skhet.active._guesses import with_guesses
from skhet.active._identity import RowFinder, RowIndex, row_keys
from skhet.active._journal import Journal
from skhet.active._log import (
    NOBODY,
    Event,
    LabelLog,
    Labels,
    Seeds,
    all_members,
    as_positions,
    members,
    new_batch,
    relabelled_rows,
)
from skhet.active._model import Model
from skhet.active._rows import (
    Selection,
    append_rows,
    check_alike,
    hold_rows,
    is_table,
    own_copy,
)
from skhet.active._task import find_task
from skhet.active._team import Claim, Person, Run, is_named, keys_of_others, new_claim
from skhet.data._domain import restore_rows
from skhet.data._labels import read_classes
from skhet.data._rows import count_rows

_N_SHOWN = 10


class Session:
    """Every change goes through `record`, and no refit takes it back.

    Methods that need the learner's present parameters take it as an argument.

    Attributes
    ----------
    lock : RLock
        Guards the log and the journal. It is never held during a fit.
    fit_lock : RLock
        Guards the model and its features. Take it before `lock`.
    opened : tuple of str or None
        The `journal` parameter that was last used, and the file that it stood for.
    """

    def __init__(self, log: LabelLog, model: Model, is_simulated: bool = False) -> None:
        self.log, self.model, self.is_simulated = log, model, is_simulated
        self.journal: Journal | None = None
        self.opened: tuple[str, str] | None = None
        self.lock, self.fit_lock = threading.RLock(), threading.RLock()
        self.person = Run().person
        self._claims: dict[str, Claim] = {}  # while there is no journal
        self._strays: Labels = {}  # those that have had their warning
        self._steps = count()

    @classmethod
    def start(
        cls, learner: Any, X: Any, y: Any, weak_labels: Any, *, hide: bool
    ) -> tuple["Session", Labels]:
        """Return the session of new rows, and their labels, which `hide` keeps out."""
        estimator, rows = classifier_of(learner), own_copy(hold_rows(X))
        check_readable(estimator, rows)
        seeds = read_seeds(learner, rows, y)
        if hide and not seeds.labels:
            raise ValueError(
                "A simulation requires y to be passed, but the target y is None or "
                "has no label. Pass the labels to reveal, or set simulate=False."
            )
        space = PoolFeatures(estimator, rows, draw_seed(learner.random_state))
        if weak_labels is not None:
            seeds = with_guesses(learner, space, seeds, y, weak_labels)
        log = LabelLog(RowIndex(rows, ignored_columns(learner, rows)), seeds)
        classes = find_task(learner, log).classes
        if hide:
            hidden = seeds._replace(labels={}, classes=tuple(classes.tolist()))
            log = LabelLog(log.index, hidden)
        if space.feeds_embedding and log.pool.size:
            space.check_rows()
        return cls(log, Model.blank(space, classes, log.has_tags), hide), seeds.labels

    def positions(self, indices: Any) -> list[int]:
        return read_positions(indices, len(self.log)).tolist()

    # The log and the journal

    @contextmanager
    def synced(self, learner: Any) -> Iterator[LabelLog]:
        """Hold the lock, and yield the log with the journal's latest events."""
        with self.lock:
            self.record(learner, [])
            yield self.log

    def record(self, learner: Any, events: list[Event], batch: str = "") -> None:
        """Commit events, as part of any `batch`, and take up those of others."""
        with self.lock:
            log, batch = self.log, batch or new_batch()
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
                if journal := self._open(learner):
                    arrived = journal.exchange(events, new_claim([]).until)
            except BaseException:
                # The next call reads the file in full, and adds what it lacks.
                if self.journal is not None:
                    self.journal.finder = None
                raise
            finally:
                self.log.extend(arrived + events)
            self._warn_of_conflicts(learner, arrived)

    def _open(self, learner: Any) -> Journal | None:
        """Follow the learner's `journal`, and read all of it if the rows are new."""
        if learner.journal is None or learner.simulate or self.is_simulated:
            self.journal = None
            return None
        log, named = self.log, setting(learner, "classes")
        classes = set() if named is None else set(read_classes(named).tolist())
        given = os.fspath(learner.journal)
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
            self._warn_of_conflicts(learner, list(set(events).difference(log.events)))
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

    def _warn_of_conflicts(self, learner: Any, arrived: list[Event]) -> None:
        log, seeds = self.log, self.log.seeds.labels
        if log.strays.items() - self._strays.items():
            warn(
                f"{len(log.strays)} answer(s) in the journal {learner.journal} are not "
                f"in classes ({_listed(log.strays)}). They are kept, but do not count. "
                "Correct them with label, unlabel or remove_class, or call add_class."
            )
        self._strays = dict(log.strays)
        if overruled := {
            row: seeds[row]
            for row in seeds.keys() & relabelled_rows(arrived)
            if seeds[row] != log.replaced_seeds.get(row)
            and seeds[row] != log.training.get(row, log.audit_answers.get(row))
        }:
            warn(
                f"{len(overruled)} label(s) given to fit ({_listed(overruled)}) differ "
                f"from the journal {learner.journal}, which wins. To change its "
                "answers, call label."
            )

    def resume(self, learner: Any, *, strict: bool) -> None:
        """Take up the journal's answers, and fit; `strict` applies if it has none."""
        self.record(learner, [])
        if self.journal and self.journal.unmatched:
            warn(
                f"{len(self.journal.unmatched)} answer(s) in the journal "
                f"{learner.journal} match no row of X. They are kept, and apply once "
                "their rows are back. To let answers follow rows that are edited, set "
                "id_column before the edit."
            )
        find_task(learner, self.log)
        try:
            self.current_model(learner, strict=strict and not self.log.events)
        except ValueError as error:
            if not self.log.events:
                raise
            # If `fit` failed for good, nobody could correct the answer at fault.
            warn(
                f"The classifier cannot be fitted on the journal's answers: {error} "
                "Correct them with label or unlabel, or add more."
            )

    # What people do

    def answer(
        self,
        learner: Any,
        positions: Any,
        y: Any,
        who: Person,
        *,
        settle: bool = False,
        batch: str = "",
    ) -> Labels:
        """Record and return the answers that are not blank, if all are valid."""
        with self.lock:
            # Keep the answers even if the journal fails. The second `record` raises.
            with suppress(OSError):
                self.record(learner, [])
            log = self.log
            labels, new_tags = read_answers(learner, log, positions, y)
            events = [Event("add_class", None, tag) for tag in new_tags]
            events += [Event("label", row, label) for row, label in labels.items()]
            events = by(who, events)
            for row in labels:
                owners = log.answers.get(row, {})
                replaced = owners if settle else self._own(owners, who)
                taken_back = [owner for owner in replaced if owner != who.owner]
                events += by(who, [Event("unlabel", row)], taken_back)
            self.record(learner, events, batch)
        return labels

    def take_back(
        self, learner: Any, action: str, indices: Any, annotator: Any
    ) -> None:
        """Record "unlabel" or "unskip" for this person's own steps."""
        rows, who = self.positions(indices), self.person(annotator)
        with self.synced(learner) as log:
            steps, events = log.answers if action == "unlabel" else log.skips, []
            for row in rows:
                owners = self._own(steps.get(row, {}), who)
                is_seed = action == "unlabel" and row in log.standing_seeds
                if is_seed and who.name is None and NOBODY not in owners:
                    owners.append(NOBODY)
                events += by(who, [Event(action, row)], owners)
            self.record(learner, events)

    def _own(self, owners: dict[str, int], who: Person) -> list[str]:
        """Return the `owners` whose steps `who` may take back.

        Without a name, these include the anonymous steps that were in the journal
        when this learner opened it.
        """
        later = self.journal.later_batches if self.journal else ()
        return [
            owner
            for owner, number in owners.items()
            if owner == who.owner
            or not (
                who.name or is_named(owner) or self.log.events[number].batch in later
            )
        ]

    def add_class(self, learner: Any, label: Any, text: Any, annotator: Any) -> None:
        """Record a class, and its description if there is one."""
        if not isinstance(text, str | None):
            raise TypeError(f"description must be a text or None; got {text!r}.")
        with self.synced(learner) as log:
            label = read_class(learner, log, label)
            events = [Event("add_class", None, label)]
            if text and text.strip():
                events.append(Event("describe_class", None, (label, text.strip())))
            self.record(learner, by(self.person(annotator), events))

    def remove_class(self, learner: Any, label: Any, heir: Any, annotator: Any) -> None:
        """Take a class from every answer and seed, and put any `heir` in its place."""
        who = self.person(annotator)
        with self.synced(learner) as log:
            standing = [
                log.events[number]
                for owners in log.answers.values()
                for number in owners.values()
            ]
            seeds = log.standing_seeds.keys() - log.answers.keys()
            standing += [
                Event("label", r, log.standing_seeds[r]) for r in sorted(seeds)
            ]
            known = {*all_members(event.label for event in standing)}
            known.update(find_task(learner, log).classes.tolist())
            label = label if label in known else read_class(learner, log, label)
            heir = heir if heir is None else read_class(learner, log, heir)
            if label not in known or label == heir:
                raise ValueError(
                    f"Cannot remove {label!r}: it must be one of the classes "
                    f"{sorted(known, key=str)[:20]}, and differ from merge_into."
                )
            heirs = [] if heir is None else [heir]
            events = by(who, [Event("add_class", None, each) for each in heirs])
            for event in standing:
                if label not in members(event.label):
                    continue
                if isinstance(event.label, tuple):
                    tags = tuple(sorted({*event.label, *heirs} - {label}))
                    events.append(event._replace(label=tags))
                elif heirs:
                    events.append(event._replace(label=heir))
                else:
                    events += by(who, [Event("unlabel", event.position)], [event.owner])
            self.record(learner, events + by(who, [Event("remove_class", None, label)]))

    def reserve(
        self, who: Person, choose: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """Claim the rows that `choose` picks, given the keys of others' claims."""
        with self._open_claims() as claims:
            taken, own = keys_of_others(claims, who.owner), claims.get(who.owner)
            if own and set(own.keys).isdisjoint(
                self.log.index.keys[self.log.taken].tolist()
            ):
                # Nothing was answered since the last query. Ignoring the claims that
                # were made after it gives this query the same rows.
                earlier = takewhile(who.owner.__ne__, claims)
                taken = [key for owner in earlier for key in claims[owner].keys]
            else:
                claims.pop(who.owner, None)
        while True:
            rows = choose(taken)
            keys = self.log.index.keys[rows].tolist()
            with self._open_claims() as claims:
                # Someone else may have chosen at the same time.
                if set(keys).isdisjoint(taken := keys_of_others(claims, who.owner)):
                    claims[who.owner] = new_claim(keys)
                    return rows

    def release(self, who: Person) -> None:
        """Offer others the rows that this person has left unanswered."""
        with self._open_claims() as claims:
            claims.pop(who.owner, None)

    @contextmanager
    def _open_claims(self) -> Iterator[dict[str, Claim]]:
        with self.lock:
            if self.journal is None:
                yield self._claims
            else:
                with self.journal.claims() as claims:
                    yield claims

    def check_rows(self, learner: Any, new: Any) -> None:
        """Refuse rows that cannot stand beside the held ones."""
        if count_rows(new):
            check_alike(self.log.rows, new)
            check_readable(classifier_of(learner), new)

    def append(self, learner: Any, X: Any) -> None:
        """Add rows to the pool, unless the classifier cannot read them."""
        self.check_rows(learner, new := hold_rows(X))
        if not count_rows(new):
            return
        with self.fit_lock:
            held = self.log.index
            rows, keys = append_rows(held.rows, new), None
            ignored = ignored_columns(learner, rows)
            if ignored == held.ignored and (is_table(rows) or not ignored):
                added = row_keys(Selection.all_of(rows)[len(held) :].take(), ignored)
                keys = np.concatenate([held.keys, added])
            model = self.model.with_rows(rows)
            model.space.check_rows()
            with self.lock:
                self.log.index, self.model = RowIndex(rows, ignored, keys), model

    # The model

    def current_model(self, learner: Any, *, strict: bool = False) -> Model:
        """Return the model, refitted if the log has moved on.

        If the classifier may only lack labels, that is a warning and a model that
        knows nothing, or with `strict` the classifier's error.
        """
        with self.fit_lock:
            # The parameters may have changed since a fit failed.
            if not self.is_current or (strict and self.model.failure):
                try:
                    with self.lock:
                        task = find_task(learner, self.log).with_labels(self.log)
                    self.model = self.model.refitted(learner, task)
                except Exception as error:
                    if self.log.events:
                        error.add_note("The learner has kept these answers.")
                    raise
                if (failure := self.model.failure) is not None and not strict:
                    cause = " ".join([str(failure).strip(), *failure.__notes__])
                    warn(
                        "The classifier cannot be fitted yet, perhaps for lack of "
                        "labels. The answers are kept, and queries go on without it. "
                        f"It raised {type(failure).__name__}: {cause}"
                    )
            return self.model.checked() if strict else self.model

    @contextmanager
    def settled(self, learner: Any) -> Iterator[tuple[LabelLog, Model]]:
        """Yield a copy of the log and its model, without blocking new answers."""
        with self.fit_lock:
            with self.synced(learner) as log:
                log = log.snapshot()
            yield log, self.current_model(learner)

    @property
    def is_current(self) -> bool:
        """Whether the model has seen all of the log's labels and classes."""
        return self.model.task.version == self.log.version

    @property
    def labels(self) -> Labels:
        """The labels to train on, with the model's last choice among tied answers."""
        with self.lock:
            log, chosen = self.log, self.model.task.labels
            return log.training | {
                row: chosen[row]
                for row, options in log.disputed.items()
                if row in log.training and chosen.get(row) in options
            }

    # Saving

    def to_state(self, learner: Any) -> dict[str, Any]:
        with self.lock:
            log, model = self.log, self.model
            return {
                "label_store": {
                    "rows": pack_rows(log.rows),
                    "ignored": list(log.index.ignored),
                    "seed_positions": as_positions(log.seeds.labels),
                    "seed_labels": list(log.seeds.labels.values()),
                    "events": [list(event) for event in log.events],
                    "accepted": None if log.accepted is None else list(log.accepted),
                    "seed_classes": list(log.seeds.classes),
                    "multilabel": log.seeds.multilabel,
                    "guesses": {k: v.tolist() for k, v in log.seeds.guesses.items()},
                    "is_simulated": self.is_simulated,
                    "journal": self.opened,
                },
                "model": {
                    "fitted": model.fitted,
                    # A fitted estimator is saved without their rows, which refits need.
                    "domains": domains_in(learner.estimator, model.fitted),
                    "classes": model.classes,
                    "columns": model.columns,
                    "is_current": self.is_current and model.failure is None,
                    "choices": [
                        [r, y] for r, y in self.labels.items() if r in log.disputed
                    ],
                    "seed": model.space.seed,
                    "n_fitted": model.space.n_fitted,
                },
            }

    @classmethod
    def from_state(cls, learner: Any, store: Any, saved: Any) -> "Session":
        rows, positions = unpack_rows(store["rows"]), store["seed_positions"].tolist()
        labels = dict(zip(positions, store["seed_labels"], strict=True))
        guesses = {
            k: np.fromiter(v, object) for k, v in store.get("guesses", {}).items()
        }
        log = LabelLog(
            RowIndex(rows, store["ignored"]),
            Seeds(labels, tuple(store["seed_classes"]), store["multilabel"], guesses),
            [Event(*event) for event in store["events"]],
            None if store["accepted"] is None else frozenset(store["accepted"]),
        )
        if domains := saved.get("domains"):  # older formats kept the rows in place
            restore_rows(domains_in(learner.estimator, saved["fitted"]), domains)
        space = PoolFeatures(
            classifier_of(learner), rows, saved["seed"], saved["n_fitted"]
        )
        model = Model.blank(space, saved["classes"], log.has_tags)
        task = model.task._replace(
            labels=log.training | dict(saved["choices"]),
            guesses=guesses,
            version=log.version if saved["is_current"] else None,
        )
        model = replace(
            model, task=task, fitted=saved["fitted"], columns=saved["columns"]
        )
        session = cls(log, model, store["is_simulated"])
        session.opened = store["journal"]
        return session


def by(who: Person, events: list[Event], owners: Any = None) -> list[Event]:
    """Return the events as this person's steps, for `owners` or for themselves."""
    owners = [who.owner] if owners is None else owners
    return [e._replace(annotator=who.name, owner=o) for e in events for o in owners]


def _listed(labels: Labels) -> str:
    shown = [f"row {row}: {labels[row]!r}" for row in sorted(labels)[:_N_SHOWN]]
    return ", ".join(shown) + (", ..." if len(labels) > _N_SHOWN else "")
