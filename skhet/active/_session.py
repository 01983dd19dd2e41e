"""The learner's state: a label store, with a model and a journal kept in step."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from skhet.active._answers import read_answers, read_positions
from skhet.active._conflicts import (
    listed,
    seed_marks,
    without_exported_seeds,
    without_strays,
)
from skhet.active._estimators import (
    check_new_classes,
    check_readable,
    or_default,
    setting,
)
from skhet.active._journal import Journal
from skhet.active._model import Model, find_classes, typeable_classes
from skhet.active._rows import Selection, check_alike, hold_rows
from skhet.active._store import Event, Labels, LabelStore
from skhet.data._rows import count_rows


class Session:
    """The store and the model are immutable; only this object replaces them.

    Every answer goes through `read` and `record`, and no refit takes it back.
    Methods that need the learner's present parameters take it as an argument.
    """

    def __init__(self, store: LabelStore, model: Model) -> None:
        self.store, self.model = store, model
        self.journal: Journal | None = None
        self.lock = threading.RLock()
        self._strays: Labels = {}  # those that have had their warning
        self._steps = count()

    def positions(self, indices: Any) -> np.ndarray:
        return read_positions(indices, len(self.store))

    def sync(self, learner: Any) -> int:
        """Exchange events with the journal. Return how many answers have no row."""
        with self.lock:
            if learner.journal is None or learner.simulate or self.store.is_simulated:
                self.journal = None
                return 0
            if self.journal is None or self.journal.given != learner.journal:
                self.journal = Journal(learner.journal)
            merged, n_unmatched = self.journal.merged(self.store)
            self._take_up(learner, merged)
            return n_unmatched

    def _take_up(self, learner: Any, merged: LabelStore) -> None:
        """Adopt the journal's events, and warn of those that are in conflict."""
        store, strays = without_strays(learner, merged)
        overruled: Labels = {}
        if store.events != self.store.events:
            arrived = set(store.events).difference(self.store.events)
            self.store, overruled = without_exported_seeds(store, arrived)
        are_new, self._strays = strays.items() - self._strays.items(), strays
        if are_new:
            warnings.warn(
                f"{len(strays)} answer(s) in the journal {learner.journal} are not in "
                f"classes ({listed(strays)}). They are kept, but their rows count as "
                "unanswered. Correct them with label or unlabel, or call add_class.",
                stacklevel=4,
            )
        if overruled:
            warnings.warn(
                f"{len(overruled)} label(s) given to fit ({listed(overruled)}) differ "
                f"from the journal {learner.journal}, which wins. To change its "
                "answers, call label.",
                stacklevel=4,
            )

    def resume(self, learner: Any, *, strict: bool) -> None:
        """Take up the journal's answers, and fit; `strict` applies if it has none."""
        if n_unmatched := self.sync(learner):
            warnings.warn(
                f"{n_unmatched} answer(s) in the journal {learner.journal} match no "
                "row of X. They are kept, and apply once their rows are back. A row is "
                "known by all of its columns.",
                stacklevel=4,
            )
        find_classes(learner, self.store)
        try:
            self.current_model(learner, strict=strict and not self.store.events)
        except ValueError as error:
            if not self.store.events:
                raise
            # If `fit` failed for good, nobody could correct the answer at fault.
            warnings.warn(
                f"The classifier cannot be fitted on the journal's answers: {error} "
                "Correct them with label or unlabel, or add more.",
                stacklevel=4,
            )

    def read(self, learner: Any, positions: Any, y: Any) -> list[Event]:
        """Return the events for the answers that are not blank, if all are valid."""
        store = self.store
        classes, _ = find_classes(learner, store)
        events = read_answers(
            positions,
            y,
            store,
            classes,
            typeable=typeable_classes(learner, classes),
            is_closed=setting(learner, "classes") is not None,
            missing_label=setting(learner, "missing_label"),
        )
        after, known = find_classes(learner, store.with_events(events))[0], set(classes)
        new = [label for label in after.tolist() if label not in known]
        check_new_classes(learner.estimator, new)
        return events

    def record(self, learner: Any, events: list[Event], batch: str = "") -> None:
        """Enter and commit events, as part of any `batch`. The refit is for later."""
        with self.lock:
            if batch:
                events = [
                    event._replace(batch=batch, step=next(self._steps))
                    for event in events
                ]
            audit = self.store.status.audit
            self.store = self.store.with_events(seed_marks(self.store, events) + events)
            if any(e.action == "label" and e.position not in audit for e in events):
                # Even an unchanged label brings in the learner's new parameters.
                self.model = replace(self.model, labels=None)
            self.sync(learner)

    def append(self, learner: Any, X: Any) -> np.ndarray:
        """Add rows to the pool, and return their positions."""
        new, n_held = hold_rows(X), len(self.store)
        if count_rows(new):
            check_alike(self.store.rows, new)
            check_readable(or_default(learner.estimator), new)
            store = self.store.with_rows(new)
            self.store, self.model = store, self.model.with_rows(store.rows)
        return np.arange(n_held, len(self.store))

    def current_model(self, learner: Any, *, strict: bool = False) -> Model:
        """Return the model, refitted if the store has moved on.

        If the classifier may only lack labels, that is a warning and a model that
        knows nothing, or with `strict` the classifier's error.
        """
        with self.lock:
            # The parameters may have changed since a fit failed.
            if not self.model.is_current(self.store) or (strict and self.model.failure):
                try:
                    self.model = self.model.refitted(learner, self.store)
                except Exception as error:
                    if self.store.events:
                        error.add_note("The learner has kept these answers.")
                    raise
                if not strict:
                    self._warn_of_failure()
            return self.model.checked() if strict else self.model

    def learn_taught_rows(self, learner: Any) -> None:
        """Refit, but raise only if new rows, and not their answers, are at fault."""
        if self.model.is_current(self.store):
            return
        # The next `current_model` meets any other error again, and reports it.
        with suppress(Exception):
            if (model := self.model.refitted(learner, self.store)).failure is None:
                self.model = model
                return
        _ = self.model.space.with_estimator(or_default(learner.estimator)).pool

    def _warn_of_failure(self) -> None:
        if (failure := self.model.failure) is not None:
            cause = " ".join([str(failure).strip(), *failure.__notes__])
            warnings.warn(
                "The classifier cannot be fitted yet, perhaps for lack of labels. The "
                "answers are kept, and queries go on without it. It raised "
                f"{type(failure).__name__}: {cause}",
                stacklevel=4,
            )

    def on_offer(self, may_ask: np.ndarray | None = None) -> Selection:
        pool = self.store.pool
        if may_ask is not None:
            # Rows that came since the mask was made may be asked for.
            pool = pool[~np.isin(pool, np.flatnonzero(~may_ask))]
        return Selection(self.store.rows, pool)

    @contextmanager
    def undone_on_error(self, learner: Any) -> Iterator[None]:
        """Hold the lock while a block adds rows or classes, which may be refused.

        Ctrl-C undoes nothing: the refit is made when the model is next needed.
        """
        with self.lock:
            self.sync(learner)
            store, model = self.store, self.model
            try:
                yield
            except Exception:
                self.store, self.model = store, model
                raise

    @contextmanager
    def trial(self, learner: Any) -> Iterator[None]:
        """Keep the rows or classes that a block adds, unless they break the fit."""
        with self.lock:
            with self.undone_on_error(learner):
                store, model = self.store, self.model
                yield
                if not self.model.is_current(self.store):
                    self.model = self.model.refitted(learner, self.store)
                    if (
                        self.model.failure
                        and not model.refitted(learner, store).failure
                    ):
                        raise self.model.failure
                    self._warn_of_failure()
            self.sync(learner)
            self.current_model(learner)
