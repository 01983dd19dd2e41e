"""A labelling effort: a store of answers, and a model that is kept in step with it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from skhet._exceptions import InputError, warn
from skhet._validation import check_count
from skhet.active._answers import read_new_answers, read_seeds
from skhet.active._claims import Person
from skhet.active._classes import find_classes
from skhet.active._columns import ignored_columns, read_new_rows
from skhet.active._estimators import check_readable
from skhet.active._identity import RowIndex
from skhet.active._log import LabelLog, as_positions
from skhet.active._model import Model
from skhet.active._pool_features import PoolFeatures
from skhet.active._query import Candidates, Picks, Strategy, outside_candidates
from skhet.active._results import has_settled
from skhet.active._review import Verdicts, fixed_verdicts, judge
from skhet.active._rows import Selection, append_rows, copy_rows, hold_rows
from skhet.active._search import Search, check_pos_label, has_found_enough
from skhet.active._settings import LearnerSettings, SettingsSource
from skhet.active._store import LabelStore
from skhet.active._types import GivenLabels, HeldRows, RowLabels
from skhet.data._rows import count_rows


class Effort:
    """All that a fitted learner holds. Any thread may use it.

    `model` is the last one that was fitted, and `current_model` refits it if the
    answers have changed since.
    """

    def __init__(self, store: LabelStore, model: Model) -> None:
        self.store = store
        self.model = model
        # It guards the model and its features. Take it before the store's lock.
        self._fit_lock = threading.RLock()

    @classmethod
    def start(
        cls,
        read_settings: SettingsSource,
        X: HeldRows,
        y: GivenLabels,
        guesses: GivenLabels,
        *,
        hide: bool,
    ) -> tuple["Effort", RowLabels]:
        """Return an unfitted effort, and the labels of `y`, which `hide` keeps out."""
        settings = read_settings()
        rows = copy_rows(hold_rows(X))
        check_readable(settings.classifier, rows)
        space = PoolFeatures(settings.classifier, rows, settings.draw_seed())
        if guesses is not None and not space.feeds_embedding:
            raise TypeError(
                "weak_labels need a HeteroEmbeddingClassifier as the learner's "
                "estimator, alone or after steps that use no label."
            )
        seeds = read_seeds(settings, rows, y, guesses)
        log = LabelLog(RowIndex(rows, ignored_columns(settings, rows)), seeds)
        if hide:
            log = _without_labels(settings, log)
        model = Model.unfitted(settings, space, log.snapshot())
        if space.feeds_embedding and log.pool.size:
            space.check_rows()
        store = LabelStore(read_settings, log, is_simulated=hide)
        return cls(store, model), seeds.labels

    def branch(self) -> "Effort":
        """Return an independent simulation with the same rows, seeds and model."""
        log = LabelLog(self.store.log.index, self.store.log.seeds)
        store = LabelStore(self.store.read_settings, log, is_simulated=True)
        return Effort(store, self.model)

    @property
    def settings(self) -> LearnerSettings:
        return self.store.settings

    @property
    def classes(self) -> np.ndarray:
        """The classes of the present answers, whether or not the model has them yet."""
        with self.store.lock:
            if self.model.version == self.store.log.version:
                return self.model.classes
            return find_classes(self.settings, self.store.log)

    @property
    def labels(self) -> RowLabels:
        """The labels to train on, with the model's choice among tied answers."""
        with self.store.lock:
            return self.store.log.training | self.model.settle_ties(self.store.log)

    def fit_first_model(self, *, strict: bool) -> None:
        """Fit on the seeds and on any journal's answers; see `current_model`."""
        has_answers = bool(self.store.log.events)
        self.model.check_prior(self.settings, self.store.log)
        try:
            self.current_model(strict=strict and not has_answers)
        except ValueError as error:
            if not has_answers:
                raise
            # If `fit` raised, nobody could open the learner to correct the answer.
            warn(
                f"The classifier cannot be fitted on the journal's answers: {error} "
                "Correct them with label or unlabel, or add more."
            )
        if self.model.failure and not strict:
            self.model.space.check_rows()  # now, as no later call can remove bad rows

    def current_model(self, *, strict: bool = False) -> Model:
        """Return the model, refitted if the log has moved on.

        If the classifier may only lack labels, that is a warning and a model that
        knows nothing, or with `strict` the classifier's error.
        """
        with self._fit_lock:
            is_behind = self.model.version != self.store.log.version
            # The parameters may have changed since a fit failed.
            if is_behind or (strict and self.model.failure):
                self._refit()
                if not strict:
                    self.model.warn_of_failure()
            return self.model.checked() if strict else self.model

    def _refit(self) -> None:
        with self.store.lock:
            log = self.store.log.snapshot()
        try:
            self.model = self.model.refitted(self.settings, log)
        except Exception as error:
            if log.events:
                error.add_note("The learner has kept these answers.")
            raise

    def predictor(self) -> Model:
        """Return the current model, which must be able to predict."""
        model = self.current_model(strict=True)
        if model.fitted is None:
            raise NotFittedError(
                "This ProactiveLearner cannot predict yet, as no row has a label. "
                "Call query, then label or teach."
            )
        return model

    @contextmanager
    def snapshot(self) -> Iterator[LabelLog]:
        """Yield a copy of the log, with the model fitted. Answers can still come in."""
        with self._fit_lock:
            with self.store.synced() as log:
                snapshot = log.snapshot()
            self.current_model()
            yield snapshot

    def append(self, new_rows: HeldRows) -> None:
        """Hold more rows, which `read_new_rows` has checked."""
        if not count_rows(new_rows):
            return
        with self._fit_lock:
            held = self.store.log.index
            rows = append_rows(held.rows, new_rows)
            index = RowIndex(rows, ignored_columns(self.settings, rows), held)
            model = self.model.with_rows(rows)
            with self.store.lock:
                if self.store.log.training:
                    self.store.record(self.store.size_events())
                self.store.log.index = index
                self.model = model

    def teach(self, X: HeldRows, y: GivenLabels) -> None:
        """Append labelled rows, skip their copies in the pool, and refit."""
        store = self.store
        who = store.person()
        new_rows = read_new_rows(self.settings, store.log.rows, X)
        with self._fit_lock:
            with store.synced() as log:
                positions = len(log) + np.arange(count_rows(new_rows))
                pool = log.pool
                # Invalid labels must leave no row behind.
                taught, _ = read_new_answers(self.settings, log, positions, y)
            self.append(new_rows)
            store.answer(positions, y, who)
            index = store.log.index
            copies = pool[np.isin(index.keys[pool], index.keys[list(taught)])]
            skipped = index.distinct(copies).tolist()
            store.record([who.event("skip", row) for row in skipped])
            self.current_model()

    def suggestions(self, positions: list[int]) -> pd.DataFrame:
        """Return the last model's probabilities for held rows, without a refit."""
        model = self.model
        if not (positions and model.tells_rows_apart):
            return pd.DataFrame(index=positions)
        chances = model.probabilities(model.space.select(positions))
        self.store.note_shown(positions)
        return pd.DataFrame(chances, positions, model.classes)

    def verdicts(self, log: LabelLog, accuracy: float | None) -> Verdicts:
        """Return the model's labels: those of any open review, or else new ones."""
        if log.review is None:
            return judge(log, self.predictor(), accuracy)
        fixed = log.review.accuracy
        if accuracy not in (None, fixed):
            raise InputError(
                "A review is under way with another accuracy, and keeps its list. "
                "To choose anew, end it first.",
                in_python=f"It has accuracy={fixed}; resume_labelling() ends it.",
            )
        is_complete = len(log.review.labels) == len(log)
        later = None if is_complete else judge(log, self.predictor(), None)
        return fixed_verdicts(log, later)

    def answers_left(self) -> int:
        """Return how many more answers the budget and the pool allow."""
        with self.store.synced() as log:
            n_pool = len(log.index.distinct(log.pool))
            n_answers = len(log.answered)
        budget = self.settings.budget
        if budget is None:
            return n_pool
        return min(n_pool, max(budget - n_answers, 0))

    def should_stop(self, strategy: Strategy) -> bool:
        """Advise whether more labels are unlikely to pay."""
        with self.snapshot() as log:
            if not isinstance(strategy, Search):
                return not log.pool.size or has_settled(log, self.model)
            check_pos_label(self.settings, self.model.classes)
            if log.open_audit.size:
                return False
            return has_found_enough(log, self.settings.pos_label)

    def held_candidates(
        self,
        claimed: Sequence[int] = (),
        passed: Sequence[int] = (),
        may_ask: np.ndarray | None = None,
        audited: np.ndarray | None = None,
    ) -> Candidates:
        """Offer the pool, or the part of it at the positions `may_ask`.

        Rows whose keys others have `claimed`, or that were `passed` over, are left out.
        The `audited` rows are added.
        """
        model = self.current_model()
        with self.store.lock:
            index = self.store.log.index
            pool = self.store.log.pool
        pending = index.distinct(np.setdiff1d(pool, index.without(pool, claimed)))
        if audited is not None:
            pool = np.union1d(pool, audited)
        pool = index.without(pool, [*claimed, *passed])
        if may_ask is not None:
            pool = np.intersect1d(pool, may_ask)
        rows = Selection(index.rows, pool)
        return Candidates(self.settings, model, rows, index.keys[pool], tuple(pending))

    def outside_candidates(self, X: HeldRows) -> Candidates:
        """Offer the rows `X`, which are not held."""
        model = self.current_model()
        with self.store.lock:
            log = self.store.log.snapshot()
        return outside_candidates(self.settings, model, log, X)

    def choose_rows(
        self,
        strategy: Strategy,
        count: int,
        who: Person,
        passed: Sequence[int] = (),
        may_ask: np.ndarray | None = None,
    ) -> Picks:
        """Reserve the best held rows that nobody else has; see `held_candidates`."""
        scores = None

        def choose(claimed: list[int]) -> np.ndarray:
            nonlocal scores
            rows, scores = self._best_rows(
                strategy, count, who, claimed, passed, may_ask
            )
            if isinstance(strategy, Search):
                unread = self._rest_of_search([*claimed, *passed])[:count]
                if unread.size:
                    rows = unread
                    scores = np.full(len(unread), np.nan)
            return rows

        with self._fit_lock:
            with self.store.synced() as log:
                if log.review is not None:
                    raise InputError(
                        "A review is under way, so no other rows are asked for. Go "
                        "back to labelling first, which drops the review's list.",
                        in_python="Call review() for its rows, or resume_labelling().",
                    )
            positions = self.store.reserve(who, choose)
            return positions, scores

    def rank(self, strategy: Strategy, count: int) -> None:
        """Refit, and give the store the best rows, for whoever asks next."""
        with self._fit_lock:
            with self.store.synced() as log:
                if log.review is not None:
                    return
            who = self.store.person().at("ranking")
            self.store.set_ranking(self._best_rows(strategy, count, who)[0])

    def _best_rows(
        self,
        strategy: Strategy,
        count: int,
        who: Person,
        claimed: Sequence[int] = (),
        passed: Sequence[int] = (),
        may_ask: np.ndarray | None = None,
    ) -> Picks:
        """Return the `count` best rows of the pool, and their scores.

        The audit's rows are ranked too, and those that come before a returned row are
        recorded as its followers; see `_audit`.
        """
        check_count(count, "n_instances")
        with self.store.lock:
            log = self.store.log
            drawn = as_positions(row for row, is_out in log.audit.items() if not is_out)
            audited = log.index.without(drawn, log.index.keys[as_positions(log.skips)])
        candidates = self.held_candidates(claimed, passed, may_ask, audited)

        # Most picks are usually of the pool, so a few spare ones are enough.
        n_spare = min(len(audited), count + 5)
        rows, scores = strategy.query(candidates, count + n_spare)
        n_of_pool = np.count_nonzero(~np.isin(rows, audited))
        if n_of_pool < count and n_spare < len(audited):
            rows, scores = strategy.query(candidates, count + len(audited))
        if audited.size and np.isin(rows, audited).all():
            # A user's function may return one row, however many it is asked for.
            pool_alone = self.held_candidates(claimed, passed, may_ask)
            rows, scores = strategy.query(pool_alone, count)

        kept = np.flatnonzero(~np.isin(rows, audited))[:count]
        self.store.follow(rows[: kept.max(initial=-1) + 1], who)
        return rows[kept], None if scores is None else scores[kept]

    def _rest_of_search(self, excluded_keys: list[int]) -> np.ndarray:
        """Return the audit's open rows once a search is over. Some may be wanted."""
        with self.store.lock:
            log = self.store.log
            unread = log.index.without(log.open_audit, excluded_keys)
            if unread.size and has_found_enough(log, self.settings.pos_label):
                return unread
            return unread[:0]


def _without_labels(settings: LearnerSettings, log: LabelLog) -> LabelLog:
    """Return the log that a simulation starts from, with the classes but no label."""
    if not log.seeds.labels:
        raise ValueError(
            "A simulation requires y to be passed, but the target y is None or has no "
            "label. Pass the labels to reveal, or set simulate=False."
        )
    classes = tuple(find_classes(settings, log).tolist())
    return LabelLog(log.index, log.seeds._replace(labels={}, classes=classes))
