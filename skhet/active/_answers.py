"""Reading what a person or an oracle gives: positions, labels and tags."""

from collections.abc import Set
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from skhet._exceptions import warn
from skhet._pipelines import last_step
from skhet.active._estimators import (
    check_new_classes,
    ends_in_embedding,
    is_frozen,
    setting,
)
from skhet.active._log import LabelLog, Labels, Seeds
from skhet.active._rows import Selection, is_table
from skhet.active._task import find_task, typeable_classes
from skhet.data._labels import (
    COLLECTIONS,
    as_label_array,
    read_classes,
    read_labels,
    read_row_labels,
)
from skhet.data._rows import count_rows
from skhet.data._spelling import respell
from skhet.data._tags import is_tags, read_tags


def read_positions(indices: Any, n_rows: int, name: str = "indices") -> np.ndarray:
    """Return `indices`, or a single index, as an array of positions below `n_rows`."""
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
    return positions.astype(int)


def read_seeds(learner: Any, rows: Any, y: Any) -> Seeds:
    """Return the labels that `fit` is given."""
    if (n_rows := count_rows(rows)) == 0:
        raise ValueError("X has no rows, and at least one is required.")
    classes, missing_label = (setting(learner, n) for n in ("classes", "missing_label"))
    multilabel = _multilabel(learner)
    labels: list[Any]
    if y is None and multilabel is True:
        labels, given, seeds = [], np.zeros(n_rows), Seeds({}, multilabel=True)
    elif y is not None and is_tags(y, multilabel):
        labels, tags, given = _read_tag_sets(learner, y, classes)
        check_consistent_length(np.empty(n_rows), given)
        seeds = Seeds({}, _columns(y, labels, tags), multilabel=True)
    else:
        known = () if classes is None else read_classes(classes)
        array, given = read_row_labels(
            y, n_rows, missing_label, known, is_closed=classes is not None
        )
        labels, seeds = array.tolist(), Seeds({})
    if is_frozen(frozen := learner.estimator):
        # It predicts before any answer tells whether there are tags.
        predicted = frozen.predict(Selection.all_of(rows)[:1].take())
        # Forests and k-NN list the classes 0 and 1 for each tag.
        if predicted.ndim == 2 and isinstance(frozen.classes_, list):
            seeds = Seeds({}, tuple(range(predicted.shape[1])), multilabel=True)
        elif predicted.ndim == 2:
            seeds = Seeds({}, tuple(frozen.classes_.tolist()), multilabel=True)
    seeds.labels.update(zip(np.flatnonzero(given).tolist(), labels, strict=True))
    return seeds


def read_answers(
    learner: Any, log: LabelLog, positions: Any, y: Any
) -> tuple[Labels, list[Any]]:
    """Return the answers that are not blank, and any new columns of a matrix of tags.

    If one is invalid, it raises. Texts are read as the classes that they spell.
    """
    positions, classes = np.asarray(positions, int), find_task(learner, log).classes
    is_closed = setting(learner, "classes") is not None
    y, added = as_batch(y, len(positions), log.has_tags), []
    is_first = not (log.training or log.audit_answers or _multilabel(learner) is False)
    if log.has_tags or (is_first and (is_tags(y) or _are_lists_of_words(y))):
        # A matrix has the columns of `predict`, and lists may bring new tags.
        is_fixed = is_closed or (classes.size and not _are_lists_of_words(y))
        known = classes if classes.size else None
        labels, tags, given = _read_tag_sets(learner, y, known, extend=not is_fixed)
        if not classes.size:
            added = list(_columns(y, labels, tags))
    elif is_tags(y):
        raise ValueError(
            "These answers are tags, but this learner takes one label a row, as its "
            'first label was a single one; label(0, ["a"]) counts as that. For tags, '
            'unlabel the rows so far and answer as in label([0], [["a"]]), or start '
            "with fit(X, np.full((len(X), len(classes)), np.nan))."
        )
    else:
        y = as_label_array(y)
        is_typed = any(isinstance(answer, str) and answer.strip() for answer in y)
        known = typeable_classes(learner, classes) if is_typed else classes
        labels, given = _read_single_labels(learner, y, known)
    if len(given) != len(positions):
        raise ValueError(
            f"Got {len(given)} labels for {len(positions)} rows. Give one for each "
            "row, with None where there is no answer."
        )
    pairs = list(zip(positions[given].tolist(), labels, strict=True))
    found = dict(pairs)
    if clashes := sorted({row for row, label in pairs if found[row] != label}):
        raise ValueError(
            f"Rows {clashes} are listed twice, with different labels. Give each row "
            "one label."
        )
    _check_classes(learner, log, classes, list(found.values()))
    return found, added


def _check_classes(
    learner: Any, log: LabelLog, old: np.ndarray, new: list[Any]
) -> None:
    after, known = find_task(learner, log, new).classes.tolist(), set(old.tolist())
    check_new_classes(learner.estimator, [c for c in after if c not in known])


def as_batch(y: Any, n_rows: int, has_tags: bool) -> Any:
    """Wrap the bare label of a single row, or its bare tags, in a list."""
    if y is None or np.isscalar(y) or isinstance(y, Set):
        return [y]
    is_flat = isinstance(y, list | tuple) or getattr(y, "ndim", None) == 1
    if n_rows == 1 and has_tags and is_flat and all(map(_is_tag, y)):
        return [y]
    return y


def _is_tag(value: Any) -> bool:
    return np.isscalar(value) and not pd.isna(value) and value not in ("", -1)


def _are_lists_of_words(y: Any) -> bool:
    """In a batch of answers, ``[["a"], ["b"]]`` are tags rather than a column."""
    is_flat = isinstance(y, list | tuple) or getattr(y, "ndim", None) == 1
    lists = [cell for cell in y if isinstance(cell, COLLECTIONS)] if is_flat else []
    return bool(lists) and all(isinstance(tag, str) for row in lists for tag in row)


def _multilabel(learner: Any) -> Any:
    final = last_step(learner.estimator)
    return final.multilabel if ends_in_embedding(final) else "auto"


def _read_tag_sets(
    learner: Any, y: Any, classes: Any, extend: bool = False
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    missing_label, multilabel = setting(learner, "missing_label"), _multilabel(learner)
    indicators, tags, given = read_tags(
        y, classes, missing_label, extend=extend, multilabel=multilabel
    )
    return [tuple(sorted(tags[row].tolist())) for row in indicators[given]], tags, given


def _columns(y: Any, labels: list[Any], tags: np.ndarray) -> tuple[Any, ...]:
    """Return the tags if they are a matrix's columns, which last even with no row."""
    is_matrix = is_table(y) or set(tags.tolist()) != set().union(*labels)
    return tuple(tags.tolist()) if is_matrix else ()


def _read_single_labels(
    learner: Any, y: Any, classes: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    answers = [as_class_type(answer, classes) for answer in as_label_array(y).tolist()]
    # A known class goes first, so that even a blank batch is read with the right type.
    known, mark = classes[:1].tolist(), setting(learner, "missing_label")
    labels, given = read_labels(
        np.array([*known, *answers], dtype=object),
        # With a mark set, a number such as 99 is a class however common it is here.
        np.nan if mark is None else mark,
        classes,
        is_closed=setting(learner, "classes") is not None,
    )
    labels, given = labels[given[: len(known)].sum() :], given[len(known) :]
    if mark not in (-1, "-1") and "-1" in np.array(answers, dtype=object)[~given]:
        warn(
            'The answer "-1" was not recorded: among strings, it means "no label". If '
            "it is a class, name the classes as numbers, as in classes=[-1, 1]."
        )
    return labels.tolist(), given


def as_class_type(answer: Any, classes: np.ndarray) -> Any:
    """Read a typed answer as the number, truth value or known class that it spells."""
    if not isinstance(answer, str):
        return answer
    text, known = answer.strip(), classes.tolist()
    if not known or classes.dtype.kind not in "biuf":
        return text if answer not in known and text in [*known, "-1"] else answer
    if text.casefold() in ("", "true", "false"):
        return {"": None, "true": True, "false": False}[text.casefold()]
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return answer


def read_class(learner: Any, log: LabelLog, label: Any) -> Any:
    """Return a known or a new class, in the type of the others."""
    classes = find_task(learner, log).classes
    known = typeable_classes(learner, classes) if isinstance(label, str) else classes
    label = as_class_type(label, known)
    if label in (None, setting(learner, "missing_label")):
        raise ValueError(f"{label!r} means 'no label', so it cannot be a class.")
    label = respell([label], known.tolist())[0]
    label = label.strip() if isinstance(label, str) and label not in known else label
    label = read_classes([*classes[:1].tolist(), label], sort=False).tolist()[-1]
    if label not in classes.tolist():
        check_new_classes(learner.estimator, [label])
    return label
