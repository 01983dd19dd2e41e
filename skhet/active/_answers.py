"""Reading what a person or an oracle gives: positions, labels and tags."""

import warnings
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from skhet.active._keys import RowIndex
from skhet.active._rows import is_table
from skhet.active._store import Event, LabelStore, class_events, new_events
from skhet.data._labels import (
    COLLECTIONS,
    as_label_array,
    read_labels,
    read_row_labels,
)
from skhet.data._rows import count_rows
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


def read_seeds(rows: Any, y: Any, classes: Any, missing_label: Any) -> LabelStore:
    """Return the store of the rows and labels that `fit` is given."""
    if count_rows(rows) == 0:
        raise ValueError("X has no rows, and at least one is required.")
    store = LabelStore(rows, RowIndex(rows), {})
    if y is not None and is_tags(y):
        labels, tags, given = _read_tag_sets(y, classes, missing_label)
        check_consistent_length(np.empty(len(store)), given)
        store = replace(store, seed_classes=_columns(y, labels, tags), multilabel=True)
    else:
        array, given = read_row_labels(y, len(store), missing_label)
        labels = array.tolist()
    seeds = zip(np.flatnonzero(given).tolist(), labels, strict=True)
    return replace(store, seeds=dict(seeds))


def read_answers(
    positions: np.ndarray,
    y: Any,
    store: LabelStore,
    classes: np.ndarray,
    *,
    typeable: np.ndarray,
    is_closed: bool,
    missing_label: Any,
) -> list[Event]:
    """Return the events for the answers that are not blank.

    `classes` are those known so far, and unless `is_closed`, others may come. Texts
    are read as the `typeable` classes that they spell.
    """
    y = as_batch(y, len(positions), store.has_tags)
    is_first = not (store.training or store.audit_answers)
    events = []
    if store.has_tags or (is_first and (is_tags(y) or _are_lists_of_words(y))):
        # A matrix has the columns of `predict`, and lists may bring new tags.
        is_fixed = is_closed or (classes.size and not _are_lists_of_words(y))
        known = classes if is_fixed else None
        labels, tags, given = _read_tag_sets(y, known, missing_label)
        added = [
            tag for tag in _columns(y, labels, tags) if tag not in classes.tolist()
        ]
        events = class_events("add_class", added)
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
        known = typeable if is_typed else classes
        labels, given = _read_single_labels(y, known, missing_label)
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
    return events + new_events("label", found, found)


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


def _read_tag_sets(
    y: Any, classes: Any, missing_label: Any
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    indicators, tags, given = read_tags(y, classes, missing_label)
    return [tuple(sorted(tags[row].tolist())) for row in indicators[given]], tags, given


def _columns(y: Any, labels: list[Any], tags: np.ndarray) -> tuple[Any, ...]:
    """Return the tags if they are a matrix's columns, which last even with no row."""
    is_matrix = is_table(y) or set(tags.tolist()) != set().union(*labels)
    return tuple(tags.tolist()) if is_matrix else ()


def _read_single_labels(
    y: Any, classes: np.ndarray, missing_label: Any
) -> tuple[list[Any], np.ndarray]:
    answers = as_label_array(y).astype(object)
    answers[:] = [as_class_type(answer, classes) for answer in answers]
    if missing_label not in (-1, "-1") and "-1" in answers.tolist():
        warnings.warn(
            'The answer "-1" was not recorded: among strings, it means "no label". If '
            "it is a class, name the classes as numbers, as in classes=[-1, 1].",
            stacklevel=5,
        )
    # Beside a known class, a batch that is all blank is read as the labels were.
    known = classes[:1].astype(object)
    labels, given = read_labels(np.concatenate([known, answers]), missing_label)
    labels = labels[len(known) :]
    if classes.dtype.kind == "b" and known.size and np.isin(labels, [0, 1]).all():
        labels = labels.astype(bool)
    return labels.tolist(), given[len(known) :]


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


def read_new_class(label: Any, classes: np.ndarray, missing_label: Any) -> Any:
    """Return the label of a class to add, in the type of the others."""
    labels = _read_single_labels([label], classes, missing_label)[0]
    if not labels:
        raise ValueError(f"{label!r} means 'no label', so it cannot be a class.")
    return labels[0]
