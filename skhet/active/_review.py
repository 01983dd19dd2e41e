"""Which of the model's labels a person should check."""

from typing import NamedTuple

import numpy as np

import skhet.active._mathematics as maths
from skhet._exceptions import InputError, warn
from skhet.active._audit import NO_STRATUM, audited_rows, row_strata, rows_left_to_model
from skhet.active._log import LabelLog, as_positions, members
from skhet.active._model import Model
from skhet.active._rows import Selection
from skhet.active._types import RowLabel

# If no accuracy is asked for, rows are marked until the model expects this of the rest.
EXPECTED_ACCURACY = 0.9
_RISK = 0.05


class Verdicts(NamedTuple):
    """The model's label for every held row, and whether it needs checking."""

    labels: list[RowLabel]
    confidence: np.ndarray
    is_doubtful: np.ndarray
    n_more_audit: int | None = 0  # answers that may let more labels pass
    n_too_few: int | None = None  # the audit's answers, if they let no label pass

    def report_small_audit(self, accuracy: float | None, strict: bool = False) -> None:
        """Warn, or with `strict` raise, if the audit lets no label pass."""
        if accuracy is None or self.n_too_few is None:
            return
        outcome = "would be" if strict else "are"
        message = (
            f"The audit's {self.n_too_few} answers cannot show that any of the model's "
            f"labels are {100 * accuracy:.4g}% accurate, so all {outcome} marked for "
            "review."
        )
        in_python = ""
        if self.n_more_audit:
            message += f" About {self.n_more_audit} more may do."
            in_python = f"To draw them, call audit({self.n_more_audit})."
        else:
            message += (
                " No audit of these rows is likely to. Label more rows, or ask for "
                "less."
            )
        if strict:
            raise InputError(message, in_python=in_python)
        warn(message, in_python=in_python)

    def as_listing(self, accuracy: float | None) -> RowLabel:
        """Return the label of the event that begins a review."""
        columns = self.labels, self.confidence.tolist(), self.is_doubtful.tolist()
        return (
            accuracy,
            tuple(range(len(self.labels))),
            tuple(zip(*columns, strict=True)),
        )


def judge(log: LabelLog, model: Model, accuracy: float | None) -> Verdicts:
    """Label every row. Doubt the least sure, by the audit if `accuracy` is given."""
    labels, confidence = model.decisions(Selection.all_of(log.rows))
    if accuracy is not None:
        return _certify(log, labels, confidence, accuracy)
    rest = rows_left_to_model(log)
    cut = maths.least_confidence(confidence[rest], EXPECTED_ACCURACY)
    is_doubtful = confidence < cut
    return Verdicts(labels, confidence, is_doubtful | (not model.tells_rows_apart))


def fixed_verdicts(log: LabelLog, later: Verdicts | None) -> Verdicts:
    """Return those of the open review. Rows that came since take the `later` ones."""
    assert log.review is not None
    _, labels, confidence, is_doubtful = log.review
    n_added = len(log) - len(confidence)
    confidence = np.append(confidence, np.full(n_added, np.nan))
    is_doubtful = np.append(is_doubtful, np.ones(n_added, dtype=bool))
    if later is not None:
        is_doubtful |= np.isnan(confidence)
        confidence = np.where(np.isnan(confidence), later.confidence, confidence)
        labels = dict(enumerate(later.labels)) | labels
    present = [log.present_label(labels[row]) for row in range(len(log))]
    # A label whose class was removed cannot stand.
    removed = {name for name, stands in log.added_classes.items() if not stands}
    is_doubtful |= [not removed.isdisjoint(members(label)) for label in present]
    return Verdicts(present, confidence, is_doubtful)


def _certify(
    log: LabelLog, labels: list[RowLabel], confidence: np.ndarray, accuracy: float
) -> Verdicts:
    """Doubt the rows that the audit does not show to be this accurate.

    Each stratum is tested by itself. An audit row passes if its neighbours in the
    order of confidence do.
    """
    # A row of the audit that nobody could answer counts as an error.
    answers = dict.fromkeys(log.audit.keys() & log.skips.keys()) | audited_rows(log)
    is_wrong = np.zeros(len(log), dtype=bool)
    is_wrong[as_positions(answers)] = [y != labels[row] for row, y in answers.items()]
    is_audited = np.isin(np.arange(len(log)), as_positions(answers))
    in_play = np.union1d(log.pool, as_positions(answers))
    # Break ties at random: a forest gives many, and the audit's rows would come last.
    ties = np.random.RandomState(0).rand(len(in_play))
    ranked = in_play[np.lexsort((ties, -confidence[in_play]))]

    strata = row_strata(log)
    is_audited &= strata != NO_STRATUM
    risk = _RISK / max(len(set(strata[is_audited])), 1)
    is_accepted = np.zeros(len(log), dtype=bool)
    n_more = 0
    for stratum in np.unique(strata[log.pool]):
        rows = ranked[strata[ranked] == stratum]
        evidence = is_audited[rows], is_wrong[rows]
        n_passed = maths.count_certified(*evidence, accuracy, risk)
        if n_passed:
            end = np.append(np.flatnonzero(~is_audited[rows]), len(rows))[n_passed]
            is_accepted[rows[:end]] = True
        else:
            doubts = 1 - confidence[rows]
            n_more += maths.more_audit_needed(*evidence, doubts, accuracy, risk) or 0
    is_accepted[as_positions(log.skips)] = False
    if is_accepted.any() or not log.pool.size:
        return Verdicts(labels, confidence, ~is_accepted, n_more)
    return Verdicts(labels, confidence, ~is_accepted, n_more or None, len(answers))
