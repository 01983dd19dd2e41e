"""What a labelling effort hands over: labels, estimates, and advice."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import skhet.active._mathematics as maths
from skhet._exceptions import InputError, warn
from skhet.active._log import (
    LabelLog,
    as_positions,
    as_target,
    in_row_order,
    indicators,
    label_array,
)
from skhet.active._model import Model
from skhet.active._rows import Selection
from skhet.active._types import RowLabel, RowLabels

# Predictions have settled if doubling the labels moved them by less than this.
_MAX_MOVEMENT = 0.06
# With fewer labels, stable predictions may just mean that nothing has been learnt yet.
_MIN_LABELS = 40
_MIN_LABELS_A_CLASS = 5
_MAX_STOP_ROWS = 5_000
_N_FOLDS = 10


class AccuracyEstimate(NamedTuple):
    """The share of right predictions among `n` audited rows, and its interval."""

    estimate: float
    low: float
    high: float
    n: int


def answer_table(log: LabelLog, rows: Iterable[int]) -> pd.DataFrame:
    """Return the standing answers for these rows, oldest first."""
    numbers = sorted(number for row in rows for number in log.answers[row].values())
    events = [log.events[number] for number in numbers]
    positions = as_positions(event.position for event in events)
    return pd.DataFrame(
        {
            "row": positions,
            "annotator": pd.Series([event.annotator for event in events], dtype=object),
            "label": label_array(event.label for event in events),
            "audit": np.isin(positions, list(log.audit)),
        }
    )


def history(log: LabelLog) -> list[dict[str, Any]]:
    """Return the batches of answers."""
    batches = groupby(log.history, key=lambda entry: entry[0].batch)
    return [
        {
            "indices": as_positions(event.position for event in events),
            "labels": label_array(event.label for event in events),
            "corrected": np.array(corrected),
            "n_labels": n_labels[-1],
        }
        for events, corrected, n_labels in (zip(*b, strict=True) for _, b in batches)
    ]


def _with_copies(log: LabelLog, labels: RowLabels) -> RowLabels:
    """Return the labels, also for copies that have content and only one label."""
    keys = log.index.keys
    by_key = {keys[row]: label for row, label in labels.items()}
    mixed = {keys[row] for row, label in labels.items() if label != by_key[keys[row]]}
    is_copy = np.isin(keys, list(by_key.keys() - mixed)) & ~log.index.is_empty
    return {row: by_key[keys[row]] for row in np.flatnonzero(is_copy).tolist()} | labels


def _audited(log: LabelLog) -> RowLabels:
    """Return the answers of the rows drawn, of which copies were asked once."""
    answers = _with_copies(log, log.audit_answers)
    return {row: answers[row] for row in log.audit if row in answers}


def check_audit(log: LabelLog, method: str) -> None:
    """Refuse to estimate without an audit, and warn if it is no fair sample."""
    if not log.audit_answers:
        raise InputError(
            f"{method} needs answers for rows drawn at random, as those that the "
            "strategy chose are no fair test.",
            in_python="Call indices, rows = learner.audit(100), and then "
            "learner.label(indices, answers) or learner.annotate().",
        )
    n_held = min(log.audit.values())
    if len(log) > 1.05 * n_held:
        warn(
            f"The audit began when the learner held {n_held} rows. It does not stand "
            f"for the {len(log) - n_held} that have been added since."
        )
    n_skipped = len(log.audit.keys() & log.skips.keys())
    n_open = len(log.open_audit)
    n_missing = n_skipped + n_open
    if n_missing:
        warn(
            f"{n_missing} of the audit's {n_missing + len(log.audit_answers)} rows "
            f"have no answer ({n_skipped} skipped, {n_open} still open). If they are "
            "the hard ones, the estimate is off.",
            in_python="Answer them with label.",
        )


def results(log: LabelLog, model: Model, accuracy: float | None) -> pd.DataFrame:
    """Return each row's label; see `ProactiveLearner.results`."""
    given = _with_copies(log, model.labels | log.audit_answers)
    keys = log.index.keys
    is_given = np.isin(np.arange(len(log)), list(given))
    predicted, confidence = model.decisions(Selection.all_of(log.rows))
    agreement = np.ones(len(log))
    for row, votes in log.disputed.items():
        agreement[keys == keys[row]] = max(votes.values()) / votes.total()
    table = pd.DataFrame(
        {
            "label": label_array(given.get(row, y) for row, y in enumerate(predicted)),
            "confidence": np.where(is_given, agreement, confidence),
            "labelled_by": np.where(is_given, "person", "model"),
            "review": np.where(is_given, agreement < 1, log.index.is_empty),
        },
        log.rows.index if isinstance(log.rows, pd.DataFrame | pd.Series) else None,
    )
    if accuracy is not None:
        accepted, n_more = _certify(log, predicted, confidence, accuracy)
        table["review"] |= ~(is_given | np.isin(np.arange(len(log)), accepted))
        table.attrs["n_more_audit"] = n_more
    return table


def _certify(
    log: LabelLog, predicted: list[RowLabel], confidence: np.ndarray, accuracy: float
) -> tuple[np.ndarray, int | None]:
    """Return the rows that need no review, and how many more audit answers may help."""
    # The audit is no sample of skipped rows, nor of rows that were added after it.
    pool = log.pool[log.pool < min(log.audit.values(), default=len(log))]
    if not pool.size:
        return pool, 0
    # A row of the audit that nobody could answer counts as an error.
    answers = dict.fromkeys(log.audit.keys() & log.skips.keys()) | _audited(log)
    rows = np.concatenate([pool, as_positions(answers)])
    is_wrong = [False] * len(pool) + [y != predicted[r] for r, y in answers.items()]
    # Break ties at random: a forest gives many, and the audit's rows would come last.
    order = np.lexsort((np.random.RandomState(0).rand(len(rows)), -confidence[rows]))
    is_audited = order >= len(pool)
    errors = np.array(is_wrong, dtype=bool)[order]
    n_accepted = maths.count_certified(is_audited, errors, accuracy)
    if n_accepted:
        return rows[order[~is_audited][:n_accepted]], 0
    doubts = 1 - confidence[rows[order]]
    n_more = maths.more_audit_needed(is_audited, errors, doubts, accuracy)
    message = (
        f"The audit's {len(answers)} answers cannot show that any of the model's "
        f"labels are {100 * accuracy:.4g}% accurate, so all are marked for review."
    )
    if n_more:
        cure = f"About {n_more} more may do: call audit({n_more}), and answer its rows."
        warn(message, in_python=cure)
    else:
        cure = "No audit of these rows is likely to. Label more rows, or ask for less."
        warn(f"{message} {cure}")
    return pool[:0], n_more


def estimate_accuracy(log: LabelLog, model: Model, level: float) -> AccuracyEstimate:
    """Compare the model's predictions with the audit's answers."""
    answers = _audited(log)
    predicted, _ = model.decisions(model.space.select(answers))
    is_right = [a == b for a, b in zip(predicted, answers.values(), strict=True)]
    k = sum(is_right)
    n = len(is_right)
    return AccuracyEstimate(k / n, *maths.blaker_interval(k, n, level), n)


def estimate_shares(log: LabelLog, model: Model, level: float) -> pd.DataFrame:
    """Count the labels that people gave, and estimate those of the other rows."""
    given = _with_copies(log, model.labels | log.audit_answers)
    answers = _audited(log)
    classes = list(dict.fromkeys([*model.classes.tolist(), *+log.audit_counts]))
    classes = classes if model.log.has_tags else sorted(classes)
    rest = np.setdiff1d(np.flatnonzero(~log.index.is_empty), as_positions(given))
    chances = np.zeros((len(answers) + len(rest), len(classes)))
    if model.fitted is not None:
        rows = model.space.select([*answers, *rest])
        columns = [classes.index(label) for label in model.classes.tolist()]
        chances[:, columns] = model.probabilities(rows)
    counts = np.tile(indicators(given.values(), classes).sum(axis=0), (3, 1))
    if rest.size:
        truth = indicators(answers.values(), classes)
        of_audit, of_rest = np.split(chances, [len(answers)])
        counts = counts + len(rest) * maths.prediction_powered_shares(
            truth, of_audit, of_rest, level, model.family
        )
    shares = counts.T / (len(given) + len(rest))
    index = pd.Index(classes, name="class")
    return pd.DataFrame(shares, index, ["estimate", "low", "high"])


def has_settled(log: LabelLog, model: Model) -> bool:
    """Tell whether the later half of the labels hardly moved the pool's predictions."""
    n_least = max(_MIN_LABELS, _MIN_LABELS_A_CLASS * len(model.classes))
    if len(log.training) < n_least or not model.is_informed:
        return False
    random = np.random.RandomState(model.space.seed)
    answered = list(log.answered)
    # Seeds came all at once, and may well be sorted by class.
    seeds = random.permutation(np.setdiff1d(as_positions(log.training), answered))
    arrivals = [*seeds.tolist(), *answered]
    earlier = model.without(arrivals[len(arrivals) // 2 :])
    if not earlier.is_informed:
        return False
    pool = model.space.select(np.sort(random.permutation(log.pool)[:_MAX_STOP_ROWS]))
    before = earlier.decided(earlier.probabilities(pool))
    after = model.decided(model.probabilities(pool))
    return maths.movement(before, after) < _MAX_MOVEMENT


def suspects(model: Model, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n` labelled rows that are least likely right, and other labels."""
    codes, distinct = pd.Series(in_row_order(model.labels)).factorize()
    if len(distinct) < 2:
        raise ValueError("suspects needs at least two different labels to compare.")
    # Each row is predicted while it stays in the pool, without its label.
    shuffled = np.random.RandomState(model.space.seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    labelled = model.labelled
    chances = np.zeros((len(codes), len(model.classes)))
    decided = np.zeros(chances.shape, dtype=bool)
    for fold in range(min(_N_FOLDS, len(codes))):
        held_out = by_class[fold::_N_FOLDS]
        blind = model.without(labelled.positions[held_out].tolist()).checked()
        chances[held_out] = blind.probabilities(labelled[held_out])
        decided[held_out] = blind.decided(chances[held_out])
    family = model.family
    y = as_target(model.labels, model.classes, family)
    doubt = family.suspicion(chances, family.y_as_indicators(y, model.classes))
    suggested = label_array(family.indicators_as_labels(decided, model.classes))
    worst = np.argsort(-doubt, kind="stable")[:n]
    return labelled.positions[worst], suggested[worst]
