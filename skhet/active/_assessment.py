"""How good the model is, when to stop, and which answers may be wrong."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhet._validation import check_count, check_number
from skhet.active._estimators import setting
from skhet.active._model import Model
from skhet.active._rows import Selection
from skhet.active._statistics import blaker_interval, movement, recall_p_value
from skhet.active._store import (
    LabelStore,
    aligned,
    as_positions,
    as_target,
    label_array,
    new_events,
)
from skhet.active.strategies import find_strategy
from skhet.active.strategies._base import in_batches
from skhet.active.strategies._search import Search, check_pos_label, is_wanted

# Predictions have settled if doubling the labels moved them by less than this.
_MAX_MOVEMENT = 0.06
# With fewer labels, predictions that stand still may only not have started to move.
_MIN_LABELS, _MIN_LABELS_A_CLASS = 40, 5
_MAX_STOP_ROWS = 5_000
_RECALL, _SIGNIFICANCE = 0.95, 0.05
_N_FOLDS = 10


class AccuracyEstimate(NamedTuple):
    """The share of right predictions among `n` audited rows, and its interval."""

    estimate: float
    low: float
    high: float
    n: int


class AssessmentMixin:
    """None of this changes the model."""

    _session: Any
    _predictor: Any
    pos_label: Any

    def audit(self, n: int) -> tuple[np.ndarray, Any]:
        """Draw pool rows at random, whose answers test the model and never train it.

        Give the answers through `label` or `annotate`. Rows of an earlier draw that
        still lack one come first.

        Parameters
        ----------
        n : int
            How many, if there are that many. A hundred give about ± 8 points.

        Returns
        -------
        indices : ndarray of shape (n,)
            Positions among the rows held.
        rows : array-like, sparse matrix, DataFrame or list of str
            Those rows.
        """
        check_count(n, "n")
        session = self._session
        with session.lock:
            session.sync(self)
            store = session.store
            # The third number keeps this draw apart from those of the strategies.
            seed = [session.model.space.seed, len(store.status.audit), 1]
            n_new = max(n - len(store.open_audit), 0)
            new = np.random.RandomState(seed).permutation(store.pool)[:n_new]
            session.record(
                self, new_events("audit", new, dict.fromkeys(new, len(store)))
            )
            indices = np.concatenate([store.open_audit[:n], new])
        return indices, Selection(store.rows, indices).take()

    def estimate_accuracy(self, confidence_level: float = 0.95) -> AccuracyEstimate:
        """Estimate, from the audit, the accuracy on the pool that it was drawn from.

        With tags, a row is right if all of its tags are.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The least share of audits whose interval holds the true accuracy.

        Returns
        -------
        result : named tuple
            `estimate`, the ends `low` and `high` of Blaker's exact interval, and the
            number `n` of audited rows.
        """
        check_number(confidence_level, "confidence_level", high=1)
        self._session.sync(self)
        store = self._session.store
        if not (answers := store.audit_answers):
            raise ValueError(
                "estimate_accuracy needs answers for rows drawn at random, as those "
                "that the strategy chose are no fair test. Call indices, rows = "
                "learner.audit(100), and then learner.label(indices, answers) or "
                "learner.annotate()."
            )
        n_held = min(e.label for e in store.events if e.action == "audit")
        if len(store) > 1.05 * n_held:
            warnings.warn(
                f"The audit began when the learner held {n_held} rows. It does not "
                f"stand for the {len(store) - n_held} that have been added since.",
                stacklevel=2,
            )
        if n_missing := len(store.status.audit) - len(answers):
            n_open = len(store.open_audit)
            warnings.warn(
                f"{n_missing} of the audit's {len(store.status.audit)} rows have no "
                f"answer ({n_missing - n_open} skipped, {n_open} still open). If they "
                "are the hard ones, the estimate is too high. Answer them with label.",
                stacklevel=2,
            )
        model = self._predictor()
        predicted = model.predict(Selection(store.rows, as_positions(answers)).take())
        if model.has_tags:
            predicted = _tag_sets(predicted, model.classes)
        pairs = zip(list(predicted), answers.values(), strict=True)
        k, n = sum(bool(ours == theirs) for ours, theirs in pairs), len(answers)
        return AccuracyEstimate(k / n, *blaker_interval(k, n, confidence_level), n)

    def should_stop(self) -> bool:
        """Tell whether more labels are unlikely to pay.

        With "search", it is a test at the 5% level that 95% of the wanted rows have
        been found, and never passes while rows of an audit are open. Otherwise it
        tells whether the later half of the labels hardly changed the predictions for
        the pool, which costs one fit.

        Returns
        -------
        stop : bool
            It is advice: `run` and `annotate` go on regardless.
        """
        session = self._session
        with session.lock:
            session.sync(self)
            if _is_search(self) and session.store.open_audit.size:
                # The ranking never saw them, so no run of misses speaks for them.
                return False
            if not session.store.pool.size:
                return True
            if _is_search(self):
                check_pos_label(self, session.current_model(self).classes)
                return _has_found_enough(session.store, self.pos_label)
            return _has_settled(self, session.store, session.current_model(self))

    def suspects(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels most likely to be wrong, by models that did not see them.

        It costs ten fits. The audit's answers are left out, as checking only those
        that the model disputes would flatter it.

        Parameters
        ----------
        n : int
            How many, if there are that many.

        Returns
        -------
        indices : ndarray of shape (n,)
            Positions among the rows held, the most suspect first.
        suggested : ndarray of shape (n,)
            What those models predict: labels, or lists of tags.
        """
        check_count(n, "n")
        session = self._session
        with session.lock:
            session.sync(self)
            store, model = session.store, session.current_model(self, strict=True)
        if len(set(store.training.values())) < 2:
            raise ValueError("suspects needs at least two different labels to compare.")
        given = as_target(store.training, model.classes, model.has_tags)
        chances = _held_out_probabilities(self, store, model)
        if model.has_tags:
            doubt = abs(chances - given).max(axis=1)
            suggested = label_array(_tag_sets(chances > 0.5, model.classes))
        else:
            # Not the best class's lead, which is also large for merely hard rows.
            doubt = -chances[given[:, None] == model.classes]
            suggested = model.classes[chances.argmax(axis=1)]
        worst = np.argsort(-doubt, kind="stable")[:n]
        return store.labelled.positions[worst], suggested[worst]

    @property
    def audit_labels_(self) -> np.ndarray:
        store = self._session.store
        return aligned(store.audit_answers, len(store), setting(self, "missing_label"))


def _tag_sets(predicted: np.ndarray, tags: np.ndarray) -> list[tuple[Any, ...]]:
    return [tuple(sorted(tags[row].tolist())) for row in predicted.astype(bool)]


def _is_search(learner: Any) -> bool:
    return isinstance(find_strategy(learner)[0], Search)


def audit_left_by_search(learner: Any) -> np.ndarray:
    """Return the audit's open rows, if nothing else keeps a search from stopping."""
    store = learner._session.store
    unread = store.open_audit
    if not (unread.size and _is_search(learner)):
        return unread[:0]
    is_done = not store.pool.size or _has_found_enough(store, learner.pos_label)
    return unread if is_done else unread[:0]


def _has_found_enough(store: LabelStore, pos_label: Any) -> bool:
    answers = [store.training[row] for row in store.status.answered]
    everything = store.answers.values()
    in_order = is_wanted(answers, pos_label)
    n_known = int(is_wanted(everything, pos_label).sum() - in_order.sum())
    n_unread = len(pd.unique(store.keys[store.pool]))
    return recall_p_value(in_order, n_known, n_unread, _RECALL) < _SIGNIFICANCE


def _has_settled(learner: Any, store: LabelStore, model: Model) -> bool:
    n_least = max(_MIN_LABELS, _MIN_LABELS_A_CLASS * len(model.classes))
    if len(store.training) < n_least or not model.is_informed:
        return False
    return prediction_movement(learner, store, model) < _MAX_MOVEMENT


def prediction_movement(learner: Any, store: LabelStore, model: Model) -> float:
    """Return how far the later half of the labels moved the pool's predictions."""
    random = np.random.RandomState(model.space.seed)
    # Seeds came all at once, and may well be sorted by class.
    answered = store.status.answered
    seeds = random.permutation(np.setdiff1d(as_positions(store.training), answered))
    arrivals = [*seeds.tolist(), *answered]
    earlier = model.without(learner.estimator, store, arrivals[len(arrivals) // 2 :])
    if not earlier.is_informed:
        return 1.0
    pool = Selection(
        store.rows, np.sort(random.permutation(store.pool)[:_MAX_STOP_ROWS])
    )
    chances = [each.probabilities(pool) for each in (earlier, model)]
    if model.has_tags:
        return movement(*(p > 0.5 for p in chances))
    return movement(*(p.argmax(axis=1)[:, None] == range(p.shape[1]) for p in chances))


def _held_out_probabilities(
    learner: Any, store: LabelStore, model: Model
) -> np.ndarray:
    """Predict each labelled row while it stays in the pool, without its label."""
    labelled = store.labelled
    codes = pd.Series(store.training).sort_index().factorize()[0]
    shuffled = np.random.RandomState(model.space.seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    chances = np.zeros((len(codes), len(model.classes)))
    for fold in range(min(_N_FOLDS, len(codes))):
        held_out = labelled[by_class[fold::_N_FOLDS]]
        hidden = held_out.positions.tolist()
        blind = model.without(learner.estimator, store, hidden).checked()
        chances[by_class[fold::_N_FOLDS]] = in_batches(blind.probabilities, held_out)
    return chances
