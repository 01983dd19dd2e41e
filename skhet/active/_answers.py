"""Reading what people give: positions, the labels of `fit`, and later answers."""

import re
from collections.abc import Sequence, Set

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skhet._exceptions import AmbiguousLabelError
from skhet.active._classes import as_class_type, find_classes, typeable_classes
from skhet.active._estimators import check_new_classes, is_frozen
from skhet.active._log import LabelLog, Seeds, all_members
from skhet.active._rows import has_columns
from skhet.active._settings import LearnerSettings
from skhet.active._types import GivenLabels, HeldRows, RowLabel, RowLabels
from skhet.data._rows import count_rows, take_rows
from skhet.data._spelling import spelling
from skhet.target._classes import COLLECTIONS, as_label_array
from skhet.target._family import TAGS
from skhet.target._index import index_of
from skhet.target._reading import read_later_target, read_target
from skhet.target._tags import is_tags
from skhet.target._target import Target

_MINUS_SIGNS = re.compile("[-\u2010-\u2015\u2212]+")
_NEGATIVE_INTEGER = re.compile(r"-\d+")
_TWO_LETTERS = re.compile(r"[^\W\d_]{2}")


def read_positions(indices: ArrayLike, n_rows: int, name: str = "indices") -> list[int]:
    """Return `indices`, or a single index, as positions below `n_rows`."""
    positions = np.atleast_1d(indices)
    if positions.ndim > 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a list of integer positions; got {positions.dtype} values "
            f"of shape {positions.shape}. For a mask, pass np.flatnonzero(mask)."
        )
    outside = positions[(positions < 0) | (positions >= n_rows)]
    if outside.size:
        raise ValueError(
            f"{name} must be positions from 0 to {n_rows - 1}, not the labels of a "
            f"DataFrame's index; got {outside[:10].tolist()}."
        )
    return positions.tolist()


def read_seeds(
    settings: LearnerSettings,
    rows: HeldRows,
    y: GivenLabels,
    weak_labels: GivenLabels = None,
) -> Seeds:
    """Return the labels and the guesses that `fit` is given for these rows."""
    n_rows = count_rows(rows)
    if n_rows == 0:
        raise ValueError("X has no rows, and at least one is required.")
    target = read_target(
        y,
        n_rows,
        classes=settings.classes,
        missing_label=settings.missing_label,
        multilabel=settings.multilabel,
        weak_labels=weak_labels,
        index=index_of(rows),
    )
    labels = target.labels_by_row()
    frozen_tags = _tags_of_frozen(settings.classifier, rows)
    if frozen_tags is not None:
        return Seeds(labels, frozen_tags, multilabel=True)
    multilabel = not target.family.is_exclusive
    classes: tuple[RowLabel, ...] = ()
    if settings.classes is None or (multilabel and y is not None):
        classes = _classes_to_keep(target, y)
    return Seeds(labels, classes, multilabel, target.guesses)


def _tags_of_frozen(
    classifier: BaseEstimator, rows: HeldRows
) -> tuple[RowLabel, ...] | None:
    """Return the tags of a frozen multilabel classifier, or None for any other.

    They cannot come from the answers, as it predicts before there is one.
    """
    if not is_frozen(classifier):
        return None
    if classifier.predict(take_rows(rows, np.arange(1))).ndim == 1:
        return None
    if isinstance(classifier.classes_, list):
        # Forests and k-NN list the classes 0 and 1 for each tag.
        return tuple(range(len(classifier.classes_)))
    return tuple(classifier.classes_.tolist())


def _classes_to_keep(target: Target, y: GivenLabels) -> tuple[RowLabel, ...]:
    """Return the classes if the labels alone would not give them, and else none.

    That is so for the columns of a matrix of tags, and for classes that no row has.
    """
    is_matrix = has_columns(y) and not target.family.is_exclusive
    used = set(all_members(target.labels_by_row().values()))
    if is_matrix or used != set(target.names):
        return tuple(target.names)
    return ()


def read_new_answers(
    settings: LearnerSettings,
    log: LabelLog,
    positions: Sequence[int] | np.ndarray,
    y: GivenLabels,
) -> tuple[RowLabels, tuple[RowLabel, ...]]:
    """Return the answers that are not blank, and any new columns of a matrix of tags.

    An invalid answer raises. A string such as "3" is read as the class that it spells.
    """
    classes = find_classes(settings, log)
    y = as_batch(y, len(positions), log.has_tags)
    new_tags: tuple[RowLabel, ...] = ()
    if _are_tag_answers(settings, log, y):
        target = _read_tag_answers(settings, y, classes)
        if not classes.size:
            new_tags = _classes_to_keep(target, y)
        in_order = _labels_in_order(target)
    else:
        in_order = _read_class_answers(settings, y, classes)
    answers = _answers_by_position(np.asarray(positions, int).tolist(), in_order)
    before = set(classes.tolist())
    after = find_classes(settings, log, answers.values()).tolist()
    check_new_classes(settings.classifier, [c for c in after if c not in before])
    return answers, new_tags


def as_batch(y: GivenLabels, n_rows: int, has_tags: bool) -> GivenLabels:
    """Wrap the bare label of a single row, or its bare tags, in a list."""
    if y is None or np.isscalar(y) or isinstance(y, Set):
        return [y]
    if n_rows == 1 and has_tags and _is_flat(y) and all(map(_may_be_a_tag, y)):
        return [y]
    return y


def _is_flat(y: GivenLabels) -> bool:
    return isinstance(y, list | tuple) or getattr(y, "ndim", None) == 1


def _may_be_a_tag(cell: object) -> bool:
    return np.isscalar(cell) and not pd.isna(cell) and cell not in ("", -1)


def _are_lists_of_words(y: GivenLabels) -> bool:
    """Tell whether the answers are lists of strings, such as ``[["a"], ["b"]]``.

    In a batch of answers those are tags, and not a column of labels.
    """
    if not _is_flat(y):
        return False
    lists = [cell for cell in y if isinstance(cell, COLLECTIONS)]
    return bool(lists) and all(isinstance(tag, str) for row in lists for tag in row)


def _are_tag_answers(settings: LearnerSettings, log: LabelLog, y: GivenLabels) -> bool:
    """Tell tags from single labels. The first label decides it for the whole task."""
    if log.has_tags:
        return True
    is_first = not (log.training or log.audit_answers)
    if is_first and settings.multilabel is not False:
        return is_tags(y) or _are_lists_of_words(y)
    if is_tags(y):
        raise ValueError(
            "These answers are tags, but this learner takes one label a row, as its "
            'first label was a single one; label(0, ["a"]) counts as that. For tags, '
            'unlabel the rows so far and answer as in label([0], [["a"]]), or start '
            "with fit(X, np.full((len(X), len(classes)), np.nan))."
        )
    return False


def _read_tag_answers(
    settings: LearnerSettings, y: GivenLabels, tags: np.ndarray
) -> Target:
    """Read answers that are tags.

    A matrix must have the columns of `predict`, while lists of words may bring new
    tags.
    """
    mark = settings.missing_label
    if tags.size and settings.classes is None and _are_lists_of_words(y):
        return read_later_target(y, tags, TAGS, missing_label=mark)
    if tags.size:
        return read_target(y, classes=tags, missing_label=mark, multilabel=True)
    return read_later_target(y, (), TAGS, missing_label=mark)


def _read_class_answers(
    settings: LearnerSettings, y: GivenLabels, classes: np.ndarray
) -> list[RowLabel | None]:
    """Return each answer's class, or None for a blank."""
    answers = as_label_array(y).tolist()
    if any(isinstance(answer, str) and answer.strip() for answer in answers):
        classes = typeable_classes(settings, classes)
    answers = [as_class_type(answer, classes) for answer in answers]
    # A known class goes first, so that even a blank batch is read with the right type.
    first = classes[:1].tolist()
    target = _read_beside_classes(settings, [*first, *answers], classes)
    labels = _labels_in_order(target)[len(first) :]
    for answer, label in zip(answers, labels, strict=True):
        if label is None and isinstance(answer, str):
            _check_blank(settings, answer, target.names)
    return labels


def _read_beside_classes(
    settings: LearnerSettings, answers: list[RowLabel], classes: np.ndarray
) -> Target:
    """Read answers as `fit` reads `y`, but take most ambiguous values for classes.

    One batch cannot show whether "none" or 99 marks a gap, so these are classes. So is
    a negative number until there are two other classes, as it may begin a scale.
    """
    y = np.array(answers, dtype=object)
    is_closed = settings.classes is not None
    try:
        return read_later_target(
            y, classes, missing_label=settings.missing_label, is_closed=is_closed
        )
    except AmbiguousLabelError as error:
        doubtful = error.value
    target = read_later_target(y, classes, missing_label=np.nan, is_closed=is_closed)
    text = spelling(doubtful)
    is_negative = _NEGATIVE_INTEGER.fullmatch(text) and len(target.names) > 2
    if is_negative or _MINUS_SIGNS.fullmatch(text):
        raise _class_or_blank(doubtful)
    return target


def _check_blank(
    settings: LearnerSettings, answer: str, classes: list[RowLabel]
) -> None:
    """Refuse an answer that was read as a blank, but may have been meant as a class."""
    mark = settings.missing_label
    if answer == "-1" and mark not in (-1, "-1"):
        raise _class_or_blank(answer)
    # "-" may be the first answer on a scale such as "-", "+" and "++".
    is_open = settings.classes is None and mark is None
    has_words = any(_TWO_LETTERS.search(str(label)) for label in classes)
    if is_open and not has_words and _MINUS_SIGNS.fullmatch(answer.strip()):
        raise _class_or_blank(answer)


def _class_or_blank(value: object) -> AmbiguousLabelError:
    return AmbiguousLabelError(
        f"The answer {value!r} could be a class or a mark for no label.",
        in_python=f"If it is a class, call add_class({value!r}) first. If it is a "
        f"mark, set missing_label={value!r}.",
        value=value,
    )


def _labels_in_order(target: Target) -> list[RowLabel | None]:
    return list(map(target.labels_by_row().get, range(target.n_rows)))


def _answers_by_position(
    positions: list[int], labels: list[RowLabel | None]
) -> RowLabels:
    """Pair rows and labels, without the blanks. A row may repeat, with one label."""
    if len(labels) != len(positions):
        raise ValueError(
            f"Got {len(labels)} labels for {len(positions)} rows. Give one for each "
            "row, with None where there is no answer."
        )
    pairs = [
        pair for pair in zip(positions, labels, strict=True) if pair[1] is not None
    ]
    answers = dict(pairs)
    clashes = sorted({row for row, label in pairs if answers[row] != label})
    if clashes:
        raise ValueError(
            f"Rows {clashes} are listed twice, with different labels. Give each row "
            "one label."
        )
    return answers
