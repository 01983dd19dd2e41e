"""The learner's state: rows, labels and the model that is kept in step with them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Self

import numpy as np
from modAL.models import ActiveLearner
from sklearn.utils.validation import validate_data

from skhet._persistence import VersionedStateMixin, restored_on_error
from skhet._validation import check_count, check_number, check_option, check_seed
from skhet.active._candidates import Candidates, draw_seed
from skhet.active._dispatch import choose, resolve_strategy
from skhet.active._estimators import (
    check_classifier,
    check_readable,
    has_projection,
    last_step,
    or_default,
    seeded_clone,
    tells_classes_apart,
)
from skhet.active._frame_state import pack_rows, unpack_rows
from skhet.active._held_rows import (
    Selection,
    append_rows,
    check_alike,
    hold_rows,
    is_table,
)
from skhet.active._ledger import Ledger, read_answers
from skhet.active._survey import Survey
from skhet.active._training import train
from skhet.data._labels import read_row_labels
from skhet.data._rows import count_rows
from skhet.data._targets import read_classes, read_targets

Oracle = Callable[[np.ndarray], Any]


class StatefulLearner(VersionedStateMixin, ActiveLearner):
    """The steps behind ProactiveLearner's methods, which holds the parameters.

    Attributes are replaced and never modified, so that a step can be undone.
    """

    _survey_cache: Survey | None = None

    def _check_parameters(self) -> None:
        check_classifier(self.estimator)
        resolve_strategy(self.query_strategy, or_default(self.estimator))
        check_count(self.budget, "budget", low=0, optional=True)
        check_count(self.batch_size, "batch_size")
        check_option(self.simulate, "simulate", [True, False])
        check_number(self.verbose, "verbose", closed="left", optional=True)
        check_seed(self.random_state)
        if self.simulate and self.budget is None:
            raise ValueError(
                "simulate=True needs a budget: the number of labels to reveal."
            )

    def _setting(self, name: str) -> Any:
        """Return `classes` or `missing_label`: the learner's, else the classifier's."""
        value = getattr(self, name)
        if value is None and has_projection(self.estimator):
            return getattr(last_step(self.estimator), name)
        return value

    def _start(self, X: Any, y: Any, *, hide: bool) -> Ledger:
        """Take up new rows and fit. Return their labels, which `hide` keeps out."""
        self._check_parameters()
        self._seed = draw_seed(self.random_state)
        rows = hold_rows(X)
        n_rows = count_rows(rows)
        if n_rows == 0:
            raise ValueError("X has no rows, and at least one is required.")
        check_readable(or_default(self.estimator), rows)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if is_table(rows):
            validate_data(self, rows, skip_check_array=True)
        given = Ledger.start(
            *read_row_labels(y, n_rows, self._setting("missing_label"))
        )
        if hide and not given.labels.size:
            raise ValueError(
                "A simulation requires y to be passed, but the target y is None or "
                "has no label. Pass the labels to reveal, or set simulate=False."
            )
        self._rows, self._ledger, self._survey_cache = rows, given, None
        self._hidden_classes = None
        if hide:
            self._hidden_classes = self._classes(given.labels)
            self._ledger = Ledger.start(given.labels[:0], np.zeros(n_rows, dtype=bool))
        self._refit()
        if self._survey.can_train and self._ledger.pool.size:
            # What is wrong with the rows must come out before anyone labels them.
            _ = self._survey.groundwork
        return given

    @property
    def _survey(self) -> Survey:
        if self._survey_cache is None:
            estimator = seeded_clone(or_default(self.estimator), self._seed)
            self._survey_cache = Survey(estimator, self._rows)
        return self._survey_cache

    def _classes(self, labels: np.ndarray) -> np.ndarray:
        """Return the classes, and refuse labels outside the `classes` parameter."""
        named = self._setting("classes")
        if self._hidden_classes is not None:
            labels = np.union1d(self._hidden_classes, labels)
        if not labels.size:
            return labels if named is None else read_classes(named)
        return read_targets(labels, len(labels), classes=named).classes

    def _refit(self) -> None:
        classes, named = self._classes(self._ledger.labels), self._setting("classes")
        if named is None and self._hidden_classes is not None:
            named = classes
        self.estimator_, self._class_positions = train(
            self._survey, self._ledger, classes, named
        )
        self.classes_, self._is_behind = classes, False

    def _catch_up(self) -> None:
        """Refit if `run` was interrupted between an answer and its fit."""
        if self._is_behind:
            with restored_on_error(self):
                self._refit()

    def _append(self, X: Any) -> np.ndarray:
        """Add rows to the pool, and return their positions."""
        new, n_held = hold_rows(X), self._ledger.n_rows
        if count_rows(new):
            check_alike(self._rows, new)
            check_readable(or_default(self.estimator), new)
            previous = self._survey
            self._rows = append_rows(self._rows, new)
            self._ledger = self._ledger.with_rows(count_rows(new))
            self._survey_cache = Survey(previous.estimator, self._rows, previous)
            self._is_behind = True
        return np.arange(n_held, self._ledger.n_rows)

    def _record(self, positions: np.ndarray, y: Any) -> None:
        """Enter the answers that are not blank, and leave the fit for later."""
        known = self._ledger.labels if self._ledger.labels.size else self.classes_
        answers = read_answers(positions, y, known, self._setting("missing_label"))
        ledger = self._ledger.with_answers(*answers)
        if ledger is not self._ledger:
            self._classes(ledger.labels)
            self._is_behind, self._ledger = True, ledger

    def _candidates(self, pool: Selection) -> Candidates:
        self._catch_up()
        is_model = tells_classes_apart(self.estimator_) and (
            # `set_params` may have brought another kind of classifier since.
            has_projection(self.estimator_) == has_projection(self._survey.estimator)
        )
        return Candidates(
            estimator=self._survey.estimator,
            fitted=self.estimator_ if is_model else None,
            pool=pool,
            labelled=Selection(self._rows, np.flatnonzero(self._ledger.is_labelled)),
            labels=self._ledger.labels,
            held=self._survey,
            seed=self._seed,
        )

    def _rounds(self, oracle: Oracle, is_open: np.ndarray) -> Iterator[int]:
        """Run Algorithm 1 on the rows that `is_open`; yield the answers so far."""
        is_open = is_open.copy()
        self._catch_up()
        while True:
            pool = self._ledger.pool[is_open[self._ledger.pool]]
            n_left = len(pool)
            if self.budget is not None:
                n_left = min(n_left, self.budget - len(self._ledger.answered))
            if n_left <= 0:
                return
            candidates = self._candidates(Selection(self._rows, pool))
            picks, _ = choose(self, candidates, min(self.batch_size, n_left), {})
            if not picks.size:
                return
            # Asking again for a row that came back blank would never end.
            is_open[pool[picks]] = False
            self._ask(oracle, pool[picks])
            self._catch_up()
            yield len(self._ledger.answered)

    def _simulated_rounds(self, hidden: Ledger) -> Iterator[int]:
        return self._rounds(hidden.aligned_labels().__getitem__, hidden.is_labelled)

    def _ask(self, oracle: Oracle, positions: np.ndarray) -> None:
        """Record the oracle's answers, and all the valid ones even if it fails."""
        reply = oracle(positions.copy())
        if reply is None:
            raise TypeError("The oracle returned None. It must return the labels.")
        if not isinstance(reply, Iterator):
            self._record_each(positions, reply)
            return
        answers = []
        try:
            for answer in islice(reply, len(positions)):
                answers.append(answer)
        finally:
            self._record_each(positions[: len(answers)], answers)

    def _record_each(self, positions: np.ndarray, answers: Any) -> None:
        try:
            self._record(positions, answers)
        except ValueError:
            if np.ndim(answers) == 1 and len(answers) == len(positions):
                for position, answer in zip(positions, answers, strict=True):
                    with suppress(ValueError):
                        self._record(np.array([position]), [answer])
            raise

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted learner they apply from the next round.

        Parameters
        ----------
        **params : dict
            The learner's parameters, and as ``estimator__name`` its classifier's.

        Returns
        -------
        self : object
            The learner.
        """
        if any(name.startswith("estimator") for name in params):
            self.__dict__.pop("_survey_cache", None)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ledger")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_survey_cache", None)
        if "_ledger" in state:
            state.update(_ledger=dict(vars(self._ledger)), _rows=pack_rows(self._rows))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_ledger" in state:
            self._ledger = Ledger(**state["_ledger"])
            self._rows = unpack_rows(state["_rows"])
