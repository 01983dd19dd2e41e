"""What a labelling effort hands over: labels, estimates, and advice."""

from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import skhet.active._mathematics as maths
from skhet._exceptions import InputError, warn
from skhet.active._audit import (
    AuditSample,
    audit_sample,
    given_labels,
    unaudited_rows,
)
from skhet.active._log import (
    NOBODY,
    LabelLog,
    all_members,
    as_positions,
    as_target,
    in_row_order,
    indicators,
    label_array,
)
from skhet.active._model import Model
from skhet.active._review import Verdicts
from skhet.active._types import RowLabel

# Predictions have settled if doubling the labels gained less than this; see `movement`.
_MAX_MOVEMENT = 0.02
# With fewer labels, stable predictions may just mean that nothing has been learnt yet.
_MIN_LABELS = 40
_MIN_LABELS_A_CLASS = 5
# A model that gives every row one answer has settled only after this many
# labels with other answers.
_MIN_OTHER_LABELS = 20
_MAX_STOP_ROWS = 5_000
_N_FOLDS = 10
# The rows of this many last additions are compared with those before them.
_N_ADDITIONS = 3
# A warning is due if the audit does not stand for this share of the model's rows.
_NOTABLE_SHARE = 0.05


class AccuracyEstimate(NamedTuple):
    """The accuracy of the model's labels, its interval, and the audited rows used."""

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


def entry_table(log: LabelLog, rows: Collection[int]) -> pd.DataFrame:
    """Return the standing seeds, answers and skips of these rows, oldest first."""
    entries: list[tuple[int | None, str | None, RowLabel, str]] = [
        (row, None, log.training[row], "given")
        for row in rows
        if row in log.training and row not in log.answers
    ]
    numbers: list[int] = []
    for steps in (log.answers, log.skips):
        for row in steps.keys() & rows:
            numbers += steps[row].values()
    for number in sorted(numbers):
        event = log.events[number]
        kind = "answer"
        if event.action == "skip":
            kind = "skip"
        elif event.owner == NOBODY and event.position in log.seeds.labels:
            kind = "given"  # a seed whose class was renamed
        entries.append((event.position, event.annotator, event.label, kind))
    columns = ["row", "annotator", "label", "kind"]
    return pd.DataFrame(entries, columns=columns, dtype=object).astype({"row": int})


def history(log: LabelLog) -> list[dict[str, Any]]:
    """Return the batches of answers."""
    batches = []
    for _, entries in groupby(log.history, key=lambda entry: entry[0].batch):
        events, corrected, n_labels = zip(*entries, strict=True)
        batch = {
            "indices": as_positions(event.position for event in events),
            "labels": label_array(event.label for event in events),
            "corrected": np.array(corrected),
            "n_labels": n_labels[-1],
        }
        batches.append(batch)
    return batches


def checked_sample(log: LabelLog, method: str) -> AuditSample:
    """Refuse to estimate without an audit, and warn if it is no fair sample."""
    if not log.audit_answers:
        raise InputError(
            f"{method} needs answers for rows drawn at random, as those that the "
            "strategy chose are no fair test.",
            in_python="Call indices, rows = learner.audit(100), and then "
            "learner.label(indices, answers) or learner.annotate().",
        )
    sample = audit_sample(log)
    n_unaudited = len(unaudited_rows(log, sample))
    if n_unaudited > _NOTABLE_SHARE * (len(sample.covered) + len(sample.uncovered)):
        warn(
            f"The audit does not stand for {n_unaudited} rows, such as those that were "
            "added after it. The interval is wide until they have an audit too.",
            in_python="Call audit, which draws from them first.",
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
    return sample


def results(
    log: LabelLog, model: Model, verdicts: Verdicts, accuracy: float | None
) -> pd.DataFrame:
    """Return each row's label; see `ProactiveLearner.results`."""
    given = given_labels(log, model.labels)
    keys = log.index.keys
    is_given = np.isin(np.arange(len(log)), list(given))
    agreement = np.ones(len(log))
    for row, votes in log.disputed.items():
        agreement[keys == keys[row]] = max(votes.values()) / votes.total()
    is_doubtful = verdicts.is_doubtful | log.index.is_empty
    merged = [given.get(row, label) for row, label in enumerate(verdicts.labels)]
    table = pd.DataFrame(
        {
            "label": label_array(merged),
            "confidence": np.where(is_given, agreement, verdicts.confidence),
            "labelled_by": np.where(is_given, "person", "model"),
            "review": np.where(is_given, agreement < 1, is_doubtful),
        },
        log.rows.index if isinstance(log.rows, pd.DataFrame | pd.Series) else None,
    )[log.is_own]
    used = set(all_members(merged))
    classes = dict.fromkeys(map(log.present_class, model.classes.tolist()))
    unused = [label for label in classes if label not in used]
    table.attrs["summary"] = _summary(table, accuracy, unused)
    if accuracy is not None:
        table.attrs["n_more_audit"] = verdicts.n_more_audit
    return table


def _summary(
    table: pd.DataFrame, accuracy: float | None, unused: list[RowLabel]
) -> str:
    """Say how far the labels can be trusted. No row has one of the `unused` classes."""
    by_model = table["labelled_by"] == "model"
    counts = (
        f"People labelled {(~by_model).sum():,} rows and the model "
        f"{by_model.sum():,}; {table['review'].sum():,} are marked for review."
    )
    confidence = table.loc[by_model & ~table["review"], "confidence"]
    if confidence.empty:
        return counts
    if accuracy is None and unused:
        # Rows of such a class may be wrong, however sure the model is of them.
        return (
            f"{counts} No row has the class {unused[0]!r} yet, so the model cannot "
            "tell how many of its other labels are right. Label a row of each class, "
            "or do an audit and ask for an accuracy."
        )
    if accuracy is None:
        expected = min(confidence.mean(), 0.99)  # rounding must not claim certainty
        return (
            f"{counts} The model expects {expected:.0%} of its other labels "
            "to be right. That is its own estimate. An audit counts only if you ask "
            "for an accuracy."
        )
    return (
        f"{counts} By the audit, at least {100 * accuracy:.4g}% of the model's other "
        "labels are right, with 95% confidence."
    )


def estimate_accuracy(
    sample: AuditSample, predicted: list[RowLabel], level: float
) -> AccuracyEstimate:
    """Compare the labels that were `predicted` for the sample with its answers."""
    is_right = [a == b for a, b in zip(predicted, sample.answers.values(), strict=True)]
    share = float(np.average(is_right, weights=sample.weights / sample.weights.max()))
    low, high = maths.proportion_interval(share, sample.size, level)
    # The rows that the audit does not stand for may be all wrong, or all right.
    n_rows = len(sample.covered) + len(sample.uncovered)
    unknown = len(sample.uncovered) / max(n_rows, 1)
    low *= 1 - unknown
    high += unknown * (1 - high)
    return AccuracyEstimate(share, low, high, len(is_right))


def estimate_shares(
    log: LabelLog, sample: AuditSample, model: Model, level: float
) -> pd.DataFrame:
    """Count the labels that people gave, and estimate those of the other rows."""
    given = given_labels(log, model.labels)
    classes = list(dict.fromkeys([*model.classes.tolist(), *+log.audit_counts]))
    classes = classes if model.log.has_tags else sorted(classes)

    def chances(rows: Collection[int]) -> np.ndarray:
        values = np.zeros((len(rows), len(classes)))
        if model.fitted is not None and len(rows):
            columns = [classes.index(label) for label in model.classes.tolist()]
            values[:, columns] = model.probabilities(model.space.select(rows))
        return values

    truth = indicators(sample.answers.values(), classes)
    # The rows of `counts` are the estimates, and the low and the high ends.
    counts = np.tile(indicators(given.values(), classes).sum(axis=0), (3, 1)) * 1.0
    if sample.covered.size:
        counts += len(sample.covered) * maths.prediction_powered_shares(
            truth,
            chances(sample.answers),
            chances(sample.covered),
            sample.weights,
            sample.size,
            level,
            model.family,
        )
    if model.fitted is None:
        counts[0] += len(sample.uncovered) * sample.weights @ truth
    else:
        counts[0] += chances(sample.uncovered).sum(axis=0)
    counts[2] += len(sample.uncovered)
    shares = counts.T / (len(given) + len(sample.covered) + len(sample.uncovered))
    index = pd.Index(classes, name="class")
    return pd.DataFrame(shares, index, ["estimate", "low", "high"])


def has_settled(log: LabelLog, model: Model) -> bool:
    """Tell whether the later half of the labels hardly improved the predictions."""
    n_least = max(_MIN_LABELS, _MIN_LABELS_A_CLASS * len(model.classes))
    if len(log.training) < n_least or not model.is_informed:
        return False
    random = np.random.RandomState(model.space.seed)
    shuffled = random.permutation(log.pool)
    if _has_strange_rows(log, model, shuffled):
        return False
    # Seeds came all at once, and may well be sorted by class.
    seeds = random.permutation(np.setdiff1d(list(log.training), list(log.answers)))
    arrivals = [*seeds.tolist(), *(row for row in log.training if row in log.answers)]
    earlier = model.without(arrivals[len(arrivals) // 2 :])
    if not earlier.is_informed:
        return False
    pool = model.space.select(np.sort(shuffled[:_MAX_STOP_ROWS]))
    before = earlier.decided(earlier.probabilities(pool))
    chances = model.probabilities(pool)
    after = model.decided(chances)
    if (after == after[0]).all():
        usual = model.family.indicators_as_labels(after[:1], model.classes)[0]
        if sum(label != usual for label in log.training.values()) < _MIN_OTHER_LABELS:
            return False
    return maths.movement(before, after, chances) < _MAX_MOVEMENT


def _has_strange_rows(log: LabelLog, model: Model, pool: np.ndarray) -> bool:
    """Tell whether added rows lie further from the labelled ones than others do."""
    for n_earlier in [size for size in log.sizes if size < len(log)][-_N_ADDITIONS:]:
        added = pool[pool >= n_earlier]
        earlier = pool[pool < n_earlier]
        if not added.size:
            return False
        if not earlier.size:
            # With nothing to compare, they are strange until one of them has a label.
            return max(log.training) < n_earlier
        if maths.are_further(_distances(model, added), _distances(model, earlier)):
            return True
    return False


def _distances(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return the cosine distance to the nearest labelled row, for a bounded sample."""
    space = model.space
    labelled = space.read(model.labelled).diffused()
    points = space.read(space.select(rows[:_MAX_STOP_ROWS])).diffused()
    return 1 - (points @ labelled.T).max(axis=1)


def suspects(model: Model, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n` rows whose labels are likeliest wrong, and suggested labels."""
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
    ranked = np.argsort(-doubt, kind="stable")
    worst = ranked[model.log.is_own[labelled.positions[ranked]]][:n]
    return labelled.positions[worst], suggested[worst]
