"""How good the model is, when to stop, and which answers may be wrong."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet.active._log import Event, LabelLog, as_positions, as_target, label_array
from skhet.active._model import Model
from skhet.active._rows import Selection
from skhet.active._session import by
from skhet.active._statistics import blaker_interval, movement, recall_p_value
from skhet.active._team import Person
from skhet.active.strategies import find_strategy
from skhet.active.strategies._search import Search, check_pos_label, is_wanted

# Predictions have settled if doubling the labels moved them by less than this.
_MAX_MOVEMENT = 0.06
# With fewer labels, stable predictions may just mean that nothing has been learnt yet.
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


def draw_audit(learner: Any, n: int, who: Person, claimed: list[int]) -> np.ndarray:
    """Return `n` open rows of the audit that are not `claimed`, old or new."""
    session = learner._session
    with session.synced(learner) as log:
        is_free = log.index.unlike(claimed)
        waiting = log.open_audit[is_free[log.open_audit]][:n]
        # The third number keeps this draw apart from those of the strategies.
        seed = [session.model.space.seed, len(log.audit), 1]
        shuffled = np.random.RandomState(seed).permutation(log.pool[is_free[log.pool]])
        new = log.index.distinct(shuffled)[: n - len(waiting)]
        # Copies of these rows that were drawn before the last one belong to the sample
        # too, which keeps it uniform. They take their original's answer.
        drawn = shuffled[: np.flatnonzero(np.isin(shuffled, new)).max(initial=-1) + 1]
        events = [Event("audit", row, len(log)) for row in drawn.tolist()]
        session.record(learner, by(who, events))
    return np.concatenate([waiting, new])


def check_audit(log: LabelLog, method: str) -> None:
    """Refuse to estimate without an audit, and warn if it is no fair sample."""
    if not log.audit_answers:
        raise ValueError(
            f"{method} needs answers for rows drawn at random, as those that the "
            "strategy chose are no fair test. Call indices, rows = learner.audit(100), "
            "and then learner.label(indices, answers) or learner.annotate()."
        )
    if len(log) > 1.05 * (n_held := min(log.audit.values())):
        warn(
            f"The audit began when the learner held {n_held} rows. It does not stand "
            f"for the {len(log) - n_held} that have been added since."
        )
    n_skipped, n_open = len(log.audit.keys() & log.skips.keys()), len(log.open_audit)
    if n_missing := n_skipped + n_open:
        warn(
            f"{n_missing} of the audit's {n_missing + len(log.audit_answers)} rows "
            f"have no answer ({n_skipped} skipped, {n_open} still open). If they are "
            "the hard ones, the estimate is off. Answer them with label."
        )


def audited(log: LabelLog) -> dict[int, Any]:
    """Return the answers of the rows drawn, of which copies were asked once."""
    answers = log.with_copies(log.audit_answers)
    return {row: answers[row] for row in log.audit if row in answers}


def estimate_accuracy(log: LabelLog, model: Model, level: float) -> AccuracyEstimate:
    """Compare the model's predictions with the audit's answers."""
    answers = audited(log)
    is_chosen = model.decisions(Selection(log.rows, as_positions(answers)))[0]
    ours = as_labels(is_chosen, model)
    n = len(answers)
    k = sum(a == b for a, b in zip(ours, answers.values(), strict=True))
    return AccuracyEstimate(k / n, *blaker_interval(k, n, level), n)


def as_labels(is_chosen: np.ndarray, model: Model) -> list[Any]:
    """Return the model's `decisions` as the log holds labels."""
    if model.has_tags:
        return tag_sets(is_chosen, model.classes)
    return model.classes[is_chosen.argmax(axis=1)].tolist()


def tag_sets(predicted: np.ndarray, tags: np.ndarray) -> list[tuple[Any, ...]]:
    """Return rows of indicators as labels."""
    return [tuple(sorted(tags[row].tolist())) for row in predicted.astype(bool)]


def should_stop(learner: Any, log: LabelLog, model: Model) -> bool:
    """Test a search's recall, or else whether the predictions have settled."""
    if is_searching(learner) and log.open_audit.size:
        # These rows were never ranked, so the recall test says nothing about them.
        return False
    if not log.pool.size:
        return True
    if is_searching(learner):
        check_pos_label(learner, model.classes)
        return _has_found_enough(log, learner.pos_label)
    n_least = max(_MIN_LABELS, _MIN_LABELS_A_CLASS * len(model.classes))
    if len(log.training) < n_least or not model.is_informed:
        return False
    return prediction_movement(log, model) < _MAX_MOVEMENT


def is_searching(learner: Any) -> bool:
    """Tell whether the learner's strategy is "search"."""
    return isinstance(find_strategy(learner)[0], Search)


def audit_left_by_search(learner: Any) -> np.ndarray:
    """Return the audit's open rows, if nothing else keeps a search from stopping."""
    log = learner._session.log
    unread = log.open_audit
    if not (unread.size and is_searching(learner)):
        return unread[:0]
    is_done = not log.pool.size or _has_found_enough(log, learner.pos_label)
    return unread if is_done else unread[:0]


def _has_found_enough(log: LabelLog, pos_label: Any) -> bool:
    in_order = is_wanted(map(log.training.get, log.answered), pos_label)
    n_known = log.count(pos_label) - int(in_order.sum())
    n_unread = len(log.index.distinct(log.pool))
    return recall_p_value(in_order, n_known, n_unread, _RECALL) < _SIGNIFICANCE


def prediction_movement(log: LabelLog, model: Model) -> float:
    """Return how far the later half of the labels moved the pool's predictions."""
    random, answered = np.random.RandomState(model.space.seed), list(log.answered)
    # Seeds came all at once, and may well be sorted by class.
    seeds = random.permutation(np.setdiff1d(as_positions(log.training), answered))
    arrivals = [*seeds.tolist(), *answered]
    earlier = model.without(arrivals[len(arrivals) // 2 :])
    if not earlier.is_informed:
        return 1.0
    pool = Selection(log.rows, np.sort(random.permutation(log.pool)[:_MAX_STOP_ROWS]))
    chances = [each.probabilities(pool) for each in (earlier, model)]
    if model.has_tags:
        return movement(*(p > 0.5 for p in chances))
    one_hot = np.eye(len(model.classes), dtype=bool)
    return movement(*(one_hot[p.argmax(axis=1)] for p in chances))


def suspects(model: Model, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n` labelled rows that are least likely right, and other labels."""
    labels = model.task.labels
    if len(set(labels.values())) < 2:
        raise ValueError("suspects needs at least two different labels to compare.")
    labelled = Selection(model.space.rows, np.sort(as_positions(labels)))
    given = as_target(labels, model.classes, model.has_tags)
    chances = _held_out_probabilities(model, labelled)
    if model.has_tags:
        doubt = abs(chances - given).max(axis=1)
        suggested = label_array(tag_sets(chances > 0.5, model.classes))
    else:
        # The given label's probability finds more errors than the margin does.
        doubt = -chances[given[:, None] == model.classes]
        suggested = model.classes[chances.argmax(axis=1)]
    worst = np.argsort(-doubt, kind="stable")[:n]
    return labelled.positions[worst], suggested[worst]


def _held_out_probabilities(model: Model, labelled: Selection) -> np.ndarray:
    """Predict each labelled row while it stays in the pool, without its label."""
    codes = pd.Series(model.task.labels).sort_index().factorize()[0]
    shuffled = np.random.RandomState(model.space.seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    chances = np.zeros((len(codes), len(model.classes)))
    for fold in range(min(_N_FOLDS, len(codes))):
        held_out = by_class[fold::_N_FOLDS]
        blind = model.without(labelled.positions[held_out].tolist()).checked()
        chances[held_out] = blind.probabilities(labelled[held_out])
    return chances
