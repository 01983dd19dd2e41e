"""Reading `y`: which rows have a label, and what it is."""

import re
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skhet._exceptions import warn
from skhet.data._frames import is_frame, wrap_frame
from skhet.data._spelling import (
    is_gap_mark,
    is_gap_word,
    likely_slips,
    respell,
    spelling,
    told_apart_by_case,
    usual_spellings,
)

MAX_CLASSES = 10_000
# What can hold the tags of one row.
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_INTEGER = re.compile(r"0|-?[1-9]\d*")
_ONE_LABEL_A_ROW = (
    "y must hold one label a row, but {}. Multilabel (tags) and multi-output targets "
    "are not supported here."
)


def as_label_array(y: Any) -> np.ndarray:
    """Return `y` as a 1-d array, in which every null of an object array is None."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    elif is_frame(y) and y.shape[1] == 1:
        y = wrap_frame(y)[:, 0].to_list()
    elif hasattr(y, "to_pylist"):
        y = y.to_pylist()
    if not isinstance(getattr(y, "dtype", np.dtype(object)), np.dtype):
        # NumPy would turn nullable integers into floats.
        array = np.fromiter(y, dtype=object, count=len(y))
    elif isinstance(y, list | tuple):
        # NumPy would spell a NaN among strings as "nan".
        array = np.array(y, dtype=object)
        if all(isinstance(label, Real) for label in array.flat):
            array = np.array(y)
    elif sparse.issparse(y):
        raise ValueError(_ONE_LABEL_A_ROW.format("it is a sparse matrix"))
    else:
        array = np.asarray(y)
    if array.ndim == 0:
        raise ValueError(f"y should be a 1d array or a list of labels; got {y!r}.")
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(_ONE_LABEL_A_ROW.format(f"it has shape {array.shape}"))
    array = column_or_1d(array, warn=True) if array.ndim == 2 else array
    if array.dtype.kind in "US":
        array = array.astype(str).astype(object)
    elif array.dtype.kind in "OT":
        array = array.astype(object)
        if any(isinstance(label, COLLECTIONS) for label in array):
            raise ValueError(_ONE_LABEL_A_ROW.format("it holds collections"))
        array[pd.isna(array)] = None
    return array


def check_missing_label(missing_label: Any) -> None:
    """Refuse a `missing_label` that cannot stand among labels."""
    if not isinstance(missing_label, Real | str | None):
        raise TypeError(
            "missing_label must be None, a number, np.nan or a string; "
            f"got {missing_label!r}."
        )


def read_labels(
    y: Any, missing_label: Any = None, known: Any = (), *, is_closed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Split `y` into its labels, each in one spelling, and the rows that have one.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
    missing_label : number, str or None
    known : array-like
        Classes. They keep their spelling, and are classes even if they look like gaps.
    is_closed : bool
        Whether `known` are all the classes, so that any other "none" or -1 is a gap.

    Returns
    -------
    labels : ndarray of shape (n_labelled,)
        Strings, numbers or booleans; never of object dtype.
    labelled : ndarray of bool of shape (n_samples,)
    """
    check_missing_label(missing_label)
    array, known = as_label_array(y), np.asarray(known, dtype=object).tolist()
    if array.dtype.kind in "Mm":
        return array[~np.isnat(array)], ~np.isnat(array)
    # Every null gets the code -1, and all else works on the distinct values.
    codes, distinct = pd.factorize(array)
    is_all_nan = array.dtype.kind == "f" and array.size and not distinct.size
    if is_all_nan and missing_label is None and not known:
        raise ValueError(
            "Input y contains NaN in every row. If no row has a label, set "
            "missing_label=np.nan, or name the classes in classes=."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    sizes = np.bincount(codes + 1)[1:].tolist()
    known += told_apart_by_case(dict(zip(distinct.tolist(), sizes, strict=True)))
    values = respell(distinct.tolist(), known)
    counts: Counter[Any] = Counter()
    for value, n in zip(values, sizes, strict=True):
        counts[value] += n
    gaps = _marks(counts, missing_label, known)
    counts = Counter({value: n for value, n in counts.items() if value not in gaps})
    is_marked = missing_label is not None
    gaps |= _doubtful_marks(counts, len(array), is_marked, known, is_closed)
    # The last entry is for the nulls' code, -1.
    is_label = np.array([value not in gaps for value in values] + [False])
    others = {value: counts[value] for value in set(counts).difference(gaps, known)}
    spellings = [*known, *usual_spellings(others)]
    labels = typed_labels(respell([v for v in values if v not in gaps], spellings))
    labelled = is_label[codes]
    if array.dtype.kind in "iuf" and labels.dtype.kind == array.dtype.kind:
        labels = labels.astype(array.dtype)
    if labels.dtype.kind == "f" and labels.size:
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels[labels != labels.round()][:1])
        is_nan_marked = missing_label is not None and pd.isna(missing_label)
        if codes.min() < 0 or array.dtype == object or is_nan_marked:
            # Only the empty cells made these integers floats.
            labels = labels.astype(int)
    return labels[(np.cumsum(is_label) - 1)[codes[labelled]]], labelled


def _marks(counts: Counter[Any], missing_label: Any, known: list[Any]) -> set[Any]:
    """Return the values of `y` that surely mean "no label"."""
    marks = {value for value in counts if value == missing_label}
    new = {value: spelling(value) for value in counts.keys() - marks - set(known)}
    words = {key for value, key in new.items() if not is_gap_mark(value)}
    words |= set(map(spelling, known))
    keys = {key for value, key in new.items() if is_gap_mark(value)}
    if "+" in words:
        keys -= {"-", "\u2212"}
    if missing_label is not None:
        keys.add(spelling(missing_label))
    are_strings = any(isinstance(value, str) for value in counts)
    if are_strings and not all(
        _INTEGER.fullmatch(w) or is_gap_word(w) for w in words - keys
    ):
        keys.add("-1")
    return marks | {value for value, key in new.items() if key in keys}


def _doubtful_marks(
    counts: Counter[Any], n_rows: int, is_marked: bool, known: list[Any], closed: bool
) -> set[Any]:
    """Return the values such as -1 and "none" that `closed` classes show to be marks.

    One that may be a mark is refused, unless `y` `is_marked` in another way.
    """
    sizes: Counter[str] = Counter()
    for value, count in counts.items():
        sizes[spelling(value)] += count
    keys = {*sizes, *map(spelling, known)}
    negatives = {key for key in keys if key[:1] == "-" and _INTEGER.fullmatch(key)}
    marks = set()
    for value in sorted(counts.keys() - set(known), key=str):
        key = spelling(value)
        is_negative, is_word = negatives == {key}, is_gap_word(value)
        if not (is_negative or is_word or re.fullmatch("99+", key)):
            continue
        rest = [size for other, size in sizes.items() if other != key]
        if is_negative:
            is_likely = sizes.keys() != {"-1", "1"}
        else:
            is_likely = len(rest) > 1 and sizes[key] >= 2 * max(rest)
        # With integer codes for named classes, the value could be the code of a class
        # that no other value stands for.
        are_named = bool(known) and isinstance(known[0], str)
        are_codes = are_named and not isinstance(value, str)
        is_settled = closed and not (are_codes and 0 < len(rest) < len(known))
        if is_settled and (is_negative or is_word or is_likely):
            marks.add(value)
        elif is_likely and not is_marked and sizes[key] >= n_rows - sizes.total():
            raise ValueError(
                f"{value!r} stands in {sizes[key]} of the {n_rows} labels, and could "
                f"be a class or a mark for no label. If it is a mark, set "
                f"missing_label={value!r}. If it is a class, list all the classes in "
                "classes=, or set missing_label=np.nan."
            )
    return marks


def typed_labels(labels: list[Any]) -> np.ndarray:
    """Return an array of strings or of numbers. Among numbers, "3" is the number."""
    if not all(isinstance(label, str) for label in labels):
        labels = [
            int(spelling(x))
            if isinstance(x, str) and _INTEGER.fullmatch(spelling(x))
            else x
            for x in labels
        ]
    examples = {type(label): label for label in labels}
    if not any(
        all(isinstance(label, kind) for label in examples.values())
        for kind in (str, Real | np.bool_)
    ):
        raise ValueError(
            "Unknown label type: labels must be all strings or all numbers, but y "
            f"holds {', '.join(map(repr, examples.values()))}. Use one type."
        )
    return np.array(labels)


def read_row_labels(
    y: Any, n_rows: int, missing_label: Any, known: Any = (), *, is_closed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """As `read_labels`, for the `n_rows` rows of X, with checks of `y` as a whole.

    None means no label at all.
    """
    y = [None] * n_rows if y is None else y
    labels, labelled = read_labels(y, missing_label, known, is_closed=is_closed)
    if len(labelled) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and y has {len(labelled)} labels."
        )
    if not is_closed:
        _check_not_identifiers(set(labels.tolist()).difference(known), n_rows)
        warn_of_slips(labels, known)
    return labels, labelled


def _check_not_identifiers(classes: set[Any], n_rows: int) -> None:
    are_serials = all(isinstance(c, str) and re.search(r"[\d@]", c) for c in classes)
    # One example for each of a hundred or two named classes is a real task.
    if len(classes) > max(n_rows / 2, 50 if are_serials else 200):
        raise ValueError(
            f"y has {len(classes):,} different labels in {n_rows:,} rows, such as "
            f"{min(classes)!r}, so it looks like a column of identifiers, texts or "
            "quantities. Pass the column of classes. If these are the classes, list "
            "them in classes=."
        )


def warn_of_slips(labels: np.ndarray, known: Any = ()) -> None:
    """Point out rare labels that look like typing errors, unless they are `known`."""
    slips = likely_slips(Counter(labels.tolist())) if labels.dtype.kind == "U" else {}
    if found := [f"{a!r} for {b!r}" for a, b in slips.items() if a not in list(known)]:
        warn(
            f"Some rare labels look like typing errors: {', '.join(found[:10])}. Each "
            "counts as a class. Correct them, or list all the classes in classes=."
        )


def labelled_accuracy(
    y: Any,
    predicted: np.ndarray,
    missing_label: Any,
    sample_weight: Any = None,
    classes: Any = (),
    *,
    is_closed: bool = False,
) -> float:
    """Return the accuracy on the rows of `y` that have a label, of these `classes`."""
    # Where the model has no class -1, that marks the rows with no label.
    if missing_label is None and len(classes) and "-1" not in map(spelling, classes):
        missing_label = -1
    labels, labelled = read_labels(y, missing_label, classes, is_closed=is_closed)
    return accuracy_on(labels, labelled, predicted, sample_weight)


def accuracy_on(
    labels: np.ndarray, labelled: np.ndarray, predicted: np.ndarray, sample_weight: Any
) -> float:
    """Compare the `labels` of the `labelled` rows with those rows' predictions."""
    check_consistent_length(labelled, predicted, sample_weight)
    if not labelled.any():
        raise ValueError(
            "No row to score has a label. In cross-validation, use LabeledKFold."
        )
    weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
    return float(accuracy_score(labels, predicted[labelled], sample_weight=weights))
