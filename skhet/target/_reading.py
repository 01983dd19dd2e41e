"""Turning any `y` into a Target, and scoring predictions against it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length

from skhet._exceptions import warn
from skhet.data._spelling import respell
from skhet.target._classes import (
    as_label_array,
    check_class_count,
    check_in_classes,
    check_not_identifiers,
    check_order_of_codes,
    positions_in,
    read_classes,
    read_labels,
    warn_of_slips,
    with_new_classes,
)
from skhet.target._family import ONE_CLASS, TAGS, Family
from skhet.target._guess_table import Guesses, holds_tags, read_guesses
from skhet.target._guesses import check_guesses, guessed_classes, with_names_for_codes
from skhet.target._index import check_row_order
from skhet.target._marks import Label, MissingLabel
from skhet.target._tags import Multilabel, is_tags, read_tags
from skhet.target._target import Target
from skhet.target._weights import read_sample_weight


def read_target(
    y: object,
    n_rows: int | None = None,
    *,
    classes: Iterable[Label] | None = None,
    missing_label: MissingLabel = None,
    multilabel: Multilabel = "auto",
    sample_weight: ArrayLike | None = None,
    weak_labels: object = None,
    index: pd.Index | None = None,
) -> Target:
    """Read the classes or tags that `fit` is given, with their weights and any guesses.

    Parameters
    ----------
    y : array-like or None
        None means that no row has a label.
    n_rows : int or None
        The number of rows of X, if there is one. None or `weak_labels` need it.
    classes, missing_label, multilabel, sample_weight, weak_labels
        As the classifier takes them.
    index : pandas.Index or None
        The index of X, which the other arguments must not have in another order.

    Examples
    --------
    >>> target = read_target(["Spam", None, "ham", "spam", "spam", "?"])
    >>> target.names, target.codes.tolist()
    (['ham', 'spam'], [1, -1, 0, 1, 1, -1])
    """
    check_row_order(index, y=y, sample_weight=sample_weight, weak_labels=weak_labels)
    guesses: Guesses = {}
    if weak_labels is not None:
        if n_rows is None:
            raise TypeError("weak_labels can be read only with n_rows.")
        guesses, classes, multilabel = read_weak_labels(
            weak_labels, y, n_rows, classes, missing_label, multilabel
        )
    if y is None:
        y = [None] * (n_rows or 0)
    if is_tags(y, multilabel):
        target = _tag_target(y, classes, missing_label, multilabel)
    else:
        target = _class_target(y, classes, missing_label, n_rows)
    _check_length(target.n_rows, n_rows)
    if guesses:
        if target.names != target.classes.tolist():
            # Where `y` holds codes for named classes, the guesses may hold either.
            codes = target.classes.tolist()
            guesses = with_names_for_codes(guesses, codes, target.names)
        check_guesses(guesses, target.names, missing_label)
    weights = read_sample_weight(sample_weight, target.n_rows)
    return replace(target, weights=weights, guesses=guesses)


def read_source_target(
    y: object, n_rows: int, missing_label: MissingLabel, known: Sequence[Label]
) -> Target:
    """Read a source's classes or tags. Its `names` are spelt as the `known` ones."""
    if is_tags(y):
        source = read_target(y, n_rows, missing_label=missing_label)
    else:
        labels = as_label_array([None] * n_rows if y is None else y)
        present = set(labels)
        shared = [name for name in known if name in present]
        source = _class_target(labels, None, missing_label, n_rows, shared)
    return replace(source, names=respell(source.names, known))


def read_later_target(
    y: object,
    classes: ArrayLike = (),
    family: Family = ONE_CLASS,
    *,
    missing_label: MissingLabel = None,
    is_closed: bool = False,
    index: pd.Index | None = None,
) -> Target:
    """Read more labels of a task that has `classes`, such as those of a test set.

    The classes keep their order and spelling, and any new ones follow them. `is_closed`
    says that the user listed the classes, so that a mark outside them means no label.
    """
    check_row_order(index, y=y)
    known = np.asarray(classes)
    if not family.is_exclusive:
        listed = known if known.size else None
        return _tag_target(y, listed, missing_label, multilabel=True, extend=True)
    labels, is_labelled = read_labels(y, missing_label, known, is_closed=is_closed)
    known = with_new_classes(known, labels)
    return _target_of_labels(labels, is_labelled, known, known)


def score_predictions(
    y: object,
    predicted: np.ndarray,
    classes: ArrayLike,
    family: Family,
    *,
    missing_label: MissingLabel = None,
    is_closed: bool = False,
    sample_weight: ArrayLike | None = None,
    index: pd.Index | None = None,
) -> float:
    """Return the share of the labelled rows whose class, or set of tags, is predicted.

    A row with a class or a tag that the model lacks is wrong. `y` is read as in
    `read_later_target`.
    """
    check_row_order(index, sample_weight=sample_weight)
    target = read_later_target(
        y,
        classes,
        family,
        missing_label=missing_label,
        is_closed=is_closed,
        index=index,
    )
    check_consistent_length(target.is_labelled, predicted, sample_weight)
    rows = np.flatnonzero(target.is_labelled)
    if not rows.size:
        raise ValueError(
            "No row to score has a label. In cross-validation, use LabeledKFold."
        )
    if predicted.ndim == 2:
        n_new_tags = len(target.classes) - predicted.shape[1]
        predicted = np.pad(predicted, [(0, 0), (0, n_new_tags)])
    weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
    accuracy = accuracy_score(
        target.truth(rows), predicted[rows], sample_weight=weights
    )
    return float(accuracy)


def as_labels_or_tag_sets(y: object) -> np.ndarray:
    """Return `y` as a 1-d array of labels or of sets of tags, with None for gaps."""
    if not is_tags(y):
        return as_label_array(y)
    target = read_target(y)
    tag_sets = np.full(target.n_rows, None)
    for row, tags in target.labels_by_row().items():
        tag_sets[row] = set(tags) if isinstance(tags, tuple) else None
    return tag_sets


def read_weak_labels(
    weak_labels: object,
    y: object,
    n_rows: int,
    classes: Iterable[Label] | None,
    missing_label: MissingLabel,
    multilabel: Multilabel,
) -> tuple[Guesses, Iterable[Label] | None, Multilabel]:
    """Return the guesses, and `classes` and `multilabel` as the guesses settle them."""
    has_tags = is_tags(y, multilabel)
    is_blank = y is None or not (has_tags or pd.notna(as_label_array(y)).any())
    if is_blank and multilabel == "auto":
        has_tags = holds_tags(weak_labels)
    if classes is not None:
        known = read_classes(classes, sort=False).tolist()
    elif is_blank:
        known = []
    else:
        family = TAGS if has_tags else ONE_CLASS
        known = read_later_target(y, (), family, missing_label=missing_label).names
    guesses = read_guesses(weak_labels, n_rows, known if has_tags else None)
    if has_tags:
        multilabel = True
    # More tags would not fit an indicator matrix.
    if classes is not None or (has_tags and known):
        return guesses, classes, multilabel
    added = guessed_classes(guesses, known, missing_label)
    if not added:
        return guesses, None, multilabel
    if known:
        warn(
            f"weak_labels adds classes that y lacks: {added[:10]!r:.300}.",
            in_python="Give classes= to confirm them, or to have them count as no "
            "guess.",
        )
    return guesses, [*known, *added], multilabel


def _class_target(
    y: object,
    classes: Iterable[Label] | None,
    missing_label: MissingLabel,
    n_rows: int | None,
    known: Sequence[Label] = (),
) -> Target:
    """Read one label a row. Without `classes`, the `known` ones keep their spelling."""
    if classes is None:
        labels, is_labelled = read_labels(y, missing_label, known)
        _check_length(len(is_labelled), n_rows)
        check_not_identifiers(labels, len(is_labelled), known)
        warn_of_slips(labels, known)
        names = np.unique(labels)
        check_class_count(len(names))
        return _target_of_labels(labels, is_labelled, names, names)

    names = read_classes(classes)
    check_class_count(len(names))
    labels, is_labelled = read_labels(y, missing_label, names, is_closed=True)
    # cross_val_predict and the ensembles replace labels by their sorted positions.
    if names.dtype.kind == "U" and labels.dtype.kind in "iuf" and labels.size:
        codes = np.arange(len(names))
        check_in_classes(labels, codes)
        check_order_of_codes(classes)
        return _target_of_labels(labels, is_labelled, codes, names)
    check_in_classes(labels, names)
    return _target_of_labels(labels, is_labelled, names, names)


def _target_of_labels(
    labels: np.ndarray, is_labelled: np.ndarray, classes: np.ndarray, names: np.ndarray
) -> Target:
    n_rows = len(is_labelled)
    cells = np.flatnonzero(is_labelled), positions_in(classes, labels)
    entries = np.ones(len(labels), dtype=bool), cells
    matrix = sparse.csr_array(entries, shape=(n_rows, len(classes)))
    weights = np.ones(n_rows)
    return Target(classes, names.tolist(), matrix, is_labelled, weights, ONE_CLASS)


def _tag_target(
    y: object,
    classes: Iterable[Label] | None,
    missing_label: MissingLabel,
    multilabel: Multilabel,
    extend: bool = False,
) -> Target:
    matrix, tags, is_labelled = read_tags(
        y, classes, missing_label, extend=extend, multilabel=multilabel
    )
    weights = np.ones(len(is_labelled))
    return Target(tags, tags.tolist(), matrix, is_labelled, weights, TAGS)


def _check_length(n_labels: int, n_rows: int | None) -> None:
    if n_rows is not None and n_labels != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and y has {n_labels} labels."
        )
