"""Reading a `y` with one label a row, and the parameter `classes`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skhet._exceptions import InputError, warn
from skhet.data._rows import is_frame, wrap_frame
from skhet.data._spelling import (
    did_you_mean,
    likely_slips,
    respell,
    spelling,
    told_apart_by_case,
    told_apart_by_zeros,
    usual_spellings,
)
from skhet.target._marks import Label, MissingLabel, check_missing_label, find_marks

MAX_CLASSES = 10_000
# What can hold the tags of one row.
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_INTEGER = re.compile(r"0|[-+]?[1-9]\d*")
_ONE_LABEL_A_ROW = (
    "y must hold one label a row, but {}. Multilabel (tags) and multi-output targets "
    "are not supported here."
)


def as_label_array(y: object) -> np.ndarray:
    """Return `y` as a 1-d array, in which every null of an object array is None."""
    array = _as_any_array(y)
    if array.ndim == 0:
        raise ValueError(f"y should be a 1d array or a list of labels; got {y!r}.")
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(_ONE_LABEL_A_ROW.format(f"it has shape {array.shape}"))
    if array.ndim == 2:
        array = column_or_1d(array, warn=True)
    if array.dtype.kind in "US":
        return array.astype(str).astype(object)
    if array.dtype.kind in "OT":
        array = array.astype(object)
        if any(isinstance(label, COLLECTIONS) for label in array):
            raise ValueError(_ONE_LABEL_A_ROW.format("it holds collections"))
        array[pd.isna(array)] = None
    return array


def _as_any_array(y: object) -> np.ndarray:
    """Convert a container of any library, without changing the labels' types."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    elif is_frame(y) and wrap_frame(y).shape[1] == 1:
        y = wrap_frame(y)[:, 0].to_list()
    elif hasattr(y, "to_pylist"):
        y = y.to_pylist()
    dtype = getattr(y, "dtype", np.dtype(object))
    if not isinstance(dtype, np.dtype) and isinstance(y, Iterable):
        # NumPy would turn nullable integers into floats.
        return np.fromiter(y, dtype=object)
    if isinstance(y, list | tuple):
        # NumPy would spell a NaN among strings as "nan".
        array = np.array(y, dtype=object)
        if not all(isinstance(label, Real) for label in array.flat):
            return array
    if sparse.issparse(y):
        raise ValueError(_ONE_LABEL_A_ROW.format("it is a sparse matrix"))
    return np.asarray(y)


def read_labels(
    y: object,
    missing_label: MissingLabel = None,
    known: Iterable[Label] = (),
    *,
    is_closed: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Split `y` into its labels, each in one spelling, and the rows that have one.

    The `known` classes keep their spelling, and count even if they look like marks for
    no label. `is_closed` says that there are no other classes.

    Returns
    -------
    labels : ndarray of shape (n_labelled,)
        Strings, numbers, truth values or dates.
    is_labelled : ndarray of shape (n_rows,)
    """
    check_missing_label(missing_label)
    array = as_label_array(y)
    classes = np.asarray(known, dtype=object).tolist()
    if array.dtype.kind in "Mm":
        return array[~np.isnat(array)], ~np.isnat(array)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    # Every null gets the code -1, and all else works on the distinct values.
    codes, distinct = pd.factorize(array)
    is_all_nan = array.dtype.kind == "f" and array.size and not distinct.size
    if is_all_nan and missing_label is None and not classes:
        raise ValueError(
            "Input y contains NaN in every row. If no row has a label, set "
            "missing_label=np.nan, or name the classes in classes=."
        )
    n_rows_of_values = np.bincount(codes + 1)[1:]
    sizes = dict(zip(distinct.tolist(), n_rows_of_values.tolist(), strict=True))
    if not is_closed:
        classes += told_apart_by_zeros(sizes, classes)
    classes += told_apart_by_case(sizes)
    values = respell(sizes, classes)
    counts: Counter[Label] = Counter()
    for value, size in zip(values, sizes.values(), strict=True):
        counts[value] += size

    marks = find_marks(counts, len(array), missing_label, classes, is_closed)
    new = {value: counts[value] for value in set(counts).difference(marks, classes)}
    kept = [value for value in values if value not in marks]
    labels = typed_labels(respell(kept, [*classes, *usual_spellings(new)]))
    labels = _with_number_type(labels, array, missing_label)
    # The last entry is for the nulls' code, -1.
    is_label = np.array([value not in marks for value in values] + [False])
    is_labelled = is_label[codes]
    position_in_labels = np.cumsum(is_label) - 1
    return labels[position_in_labels[codes[is_labelled]]], is_labelled


def _with_number_type(
    labels: np.ndarray, y: np.ndarray, missing_label: MissingLabel
) -> np.ndarray:
    """Give numbers the type that they have in `y`, and refuse fractions."""
    if y.dtype.kind in "iuf" and labels.dtype.kind == y.dtype.kind:
        labels = labels.astype(y.dtype)
    if labels.dtype.kind != "f" or not labels.size:
        return labels
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels[labels != labels.round()][:1])
    is_nan_marked = missing_label is not None and pd.isna(missing_label)
    if y.dtype == object or is_nan_marked or np.isnan(y).any():
        # Only the empty cells made these integers floats.
        return labels.astype(int)
    return labels


def typed_labels(labels: Sequence[Label]) -> np.ndarray:
    """Return an array of strings or of numbers. Among numbers, "3" is the number."""
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    numbers = [_as_integer(label) for label in labels]
    if not all(isinstance(number, Real | np.bool_) for number in numbers):
        examples = {type(number): number for number in numbers}.values()
        raise ValueError(
            "Unknown label type: labels must be all strings or all numbers, but y "
            f"holds {', '.join(map(repr, examples))}. Use one type."
        )
    return np.array(numbers)


def _as_integer(label: Label) -> Label:
    """Return the integer that a string spells, and any other label as it is."""
    if isinstance(label, str) and _INTEGER.fullmatch(spelling(label)):
        return int(spelling(label))
    return label


def with_new_classes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `classes`, followed by the other labels in sorted order."""
    if not classes.size:
        return np.unique(labels)
    if labels.dtype.kind in "Mm":
        return np.concatenate([classes, np.setdiff1d(labels, classes)])
    new = set(labels.tolist()).difference(classes.tolist())
    if not new:
        return classes
    return typed_labels(classes.tolist() + sorted(new))


def positions_in(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, which hold them all in any order."""
    if not labels.size:
        return np.empty(0, dtype=int)
    order = np.argsort(classes)
    return order[np.searchsorted(classes[order], labels)]


def read_classes(classes: object, *, sort: bool = True) -> np.ndarray:
    """Return the `classes` parameter as an array, each class as it is spelt there."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of labels or None; got {classes!r}.")
    labels = as_label_array(list(classes)).tolist()
    if any(pd.isna(label) or not spelling(label) for label in labels):
        raise ValueError(f"classes holds a value that means 'no label': {classes!r}.")
    names = typed_labels(labels)
    if sort or isinstance(classes, Set):
        return np.unique(names)
    return names


def check_class_count(n_classes: int) -> None:
    """Refuse more classes, or tags, than the stated limit."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. Check "
            "that y holds classes rather than identifiers, or merge the rare ones."
        )


def check_in_classes(
    labels: np.ndarray, classes: np.ndarray, what: str = "labels"
) -> None:
    """Refuse the labels that are not in `classes`, and offer the nearest that are."""
    known = classes.tolist()
    outside = sorted(set(labels.tolist()).difference(known))
    if outside:
        raise ValueError(
            f"y holds {what} that are not in classes: {outside[:20]}."
            f"{did_you_mean(outside, known)} Correct them, add them to classes, or "
            "mark unlabelled rows with missing_label."
        )


def check_order_of_codes(classes: Iterable[Label]) -> None:
    """Refuse names whose own order, and sorted order, give a code different names."""
    listed = list(dict.fromkeys(map(str, classes)))
    if not isinstance(classes, Set) and listed != sorted(listed):
        raise ValueError(
            f"y holds integer codes, and classes is not sorted, so it is unclear "
            f"whether code 0, 1, ... means {listed[:3]} or {sorted(listed)[:3]}. If "
            "the codes follow the order of classes, as those of pandas.factorize do, "
            "pass the names in y, or as label_terms=dict(enumerate(names)). If they "
            "come from LabelEncoder, cross_val_predict or an ensemble, pass "
            "classes=sorted(names)."
        )


def check_not_identifiers(
    labels: np.ndarray, n_rows: int, known: Iterable[Label]
) -> None:
    """Refuse labels that are nearly all different, apart from the `known` classes."""
    classes = set(labels.tolist()).difference(known)
    are_serials = all(isinstance(c, str) and re.search(r"[\d@]", c) for c in classes)
    # One example for each of a hundred or two named classes is a real task.
    limit = 50 if are_serials else 200
    if len(classes) > max(n_rows / 2, limit):
        raise InputError(
            f"y has {len(classes):,} different labels in {n_rows:,} rows, such as "
            f"{min(classes)!r}, so it looks like a column of identifiers, texts or "
            "quantities. Pass the column of classes.",
            in_python="If these are the classes, list them in classes=.",
        )


def warn_of_slips(labels: np.ndarray, known: Iterable[Label] = ()) -> None:
    """Point out rare labels that look like typing errors, unless they are `known`."""
    if labels.dtype.kind != "U":
        return
    classes = set(known)
    slips = likely_slips(Counter(labels.tolist())).items()
    pairs = [f"{slip!r} for {usual!r}" for slip, usual in slips if slip not in classes]
    if pairs:
        warn(
            f"Some rare labels look like typing errors: {', '.join(pairs[:10])}. Each "
            "counts as a class.",
            in_python="Correct them, or list all the classes in classes=.",
        )
