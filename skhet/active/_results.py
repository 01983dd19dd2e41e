"""The tables that a labelling effort hands over."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from skhet._exceptions import warn
from skhet.active._assessment import as_labels, audited, check_audit
from skhet.active._log import LabelLog, as_positions, indicators, label_array, present
from skhet.active._model import Model
from skhet.active._rows import Selection
from skhet.active._statistics import (
    count_certified,
    more_audit_needed,
    prediction_powered_shares,
)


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
    batches = (zip(*entries, strict=True) for _, entries in log.history)
    return [
        {
            "indices": np.array(rows),
            "labels": label_array(labels),
            "corrected": np.array(corrected),
            "n_labels": n_labels[-1],
        }
        for rows, labels, corrected, n_labels in batches
    ]


def results(log: LabelLog, model: Model, accuracy: Any) -> pd.DataFrame:
    """Return each row's label; see `ProactiveLearner.results`."""
    given = log.with_copies(model.task.labels | log.audit_answers)
    is_given = np.isin(np.arange(len(log)), list(given))
    predicted, confidence = _predictions(model, Selection.all_of(log.rows))
    labels = label_array(given.get(row, y) for row, y in enumerate(predicted))
    agreement = np.ones(len(log))
    for row, share in log.agreement.items():
        agreement[log.index.keys == log.index.keys[row]] = share
    review = np.where(is_given, agreement < 1, log.index.is_empty)
    attributes = {}
    if accuracy is not None:
        accepted, n_more = _certify(log, predicted, confidence, accuracy)
        is_accepted = np.isin(np.arange(len(log)), accepted)
        review |= ~(is_given | is_accepted)
        attributes = {"n_more_audit": n_more}
    table = pd.DataFrame(
        {
            "label": labels,
            "confidence": np.where(is_given, agreement, confidence),
            "labelled_by": np.where(is_given, "person", "model"),
            "review": review,
        },
    )
    if isinstance(log.rows, pd.DataFrame | pd.Series):
        table.index = log.rows.index
    table.attrs = attributes
    return table


def _predictions(model: Model, rows: Selection) -> tuple[list[Any], np.ndarray]:
    """Return labels as the log holds them, and the probability that each is right."""
    is_chosen, chances = model.decisions(rows)
    if model.has_tags:
        confidence = np.where(is_chosen, chances, 1 - chances).prod(axis=1)
        return as_labels(is_chosen, model), confidence
    return as_labels(is_chosen, model), chances[is_chosen]


def _certify(
    log: LabelLog, predicted: list[Any], confidence: np.ndarray, accuracy: float
) -> tuple[np.ndarray, int | None]:
    """Return the rows that need no review, and how many more audit answers may help."""
    # The audit is no sample of skipped rows, nor of rows that were added after it.
    pool = log.pool
    pool = pool[pool < min(log.audit.values(), default=len(log))]
    if not pool.size:
        return pool, 0
    # A row of the audit that nobody could answer counts as an error.
    answers = dict.fromkeys(log.audit.keys() & log.skips.keys()) | audited(log)
    rows = np.concatenate([pool, as_positions(answers)])
    is_wrong = [False] * len(pool) + [y != predicted[r] for r, y in answers.items()]
    # Break ties at random: a forest gives many, and the audit's rows would come last.
    order = np.lexsort((np.random.RandomState(0).rand(len(rows)), -confidence[rows]))
    is_audited, errors = order >= len(pool), np.array(is_wrong, dtype=bool)[order]
    n_accepted = count_certified(is_audited, errors, accuracy)
    if n_accepted:
        return rows[order[~is_audited][:n_accepted]], 0
    n_more = more_audit_needed(
        is_audited, errors, 1 - confidence[rows[order]], accuracy
    )
    cure = (
        f"About {n_more} more may do: call audit({n_more}), and answer its rows."
        if n_more
        else "No audit of these rows is likely to. Label more rows, or ask for less."
    )
    warn(
        f"The audit's {len(answers)} answers cannot show that any of the model's "
        f"labels are {100 * accuracy:.4g}% accurate, so all are marked for review. "
        f"{cure}"
    )
    return pool[:0], n_more


def estimate_shares(log: LabelLog, model: Model, level: float) -> pd.DataFrame:
    """Count the labels that people gave, and estimate those of the other rows."""
    check_audit(log, "estimate_shares")
    given = log.with_copies(model.task.labels | log.audit_answers)
    answers = audited(log)
    classes = list(dict.fromkeys([*model.classes.tolist(), *present(log.audit_counts)]))
    classes = classes if model.has_tags else sorted(classes)
    rest = np.setdiff1d(np.flatnonzero(~log.index.is_empty), as_positions(given))
    chances = np.zeros((len(answers) + len(rest), len(classes)))
    if model.fitted is not None:
        rows = Selection(log.rows, np.concatenate([as_positions(answers), rest]))
        columns = [classes.index(label) for label in model.classes.tolist()]
        chances[:, columns] = model.probabilities(rows)
    shares = np.zeros((3, len(classes)))
    if rest.size:
        truth = indicators(answers.values(), classes)
        shares = prediction_powered_shares(
            truth,
            chances[: len(answers)],
            chances[len(answers) :],
            level,
            model.has_tags,
        )
    counts = indicators(given.values(), classes).sum(axis=0) + len(rest) * shares
    return pd.DataFrame(
        counts.T / (len(given) + len(rest)),
        index=pd.Index(classes, name="class"),
        columns=["estimate", "low", "high"],
    )
