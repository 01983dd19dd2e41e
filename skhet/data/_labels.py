"""Reading `y`: which rows have a label, and what it is."""

import unicodedata
import warnings
from collections import defaultdict
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

# What can hold the tags of one row.
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_ONE_LABEL_A_ROW = (
    "y must hold one label a row, but {}. Multilabel (tags) and multi-output targets "
    "are not supported here."
)


def as_label_array(y: Any) -> np.ndarray:
    """Return `y` as a 1-d array, in which every null of an object array is None."""
    if hasattr(y, "columns") and y.shape[1] == 1:
        y = nw.from_native(y, eager_only=True)[:, 0].to_native()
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
        # Here "nan" is all that is left of a NaN.
        array = array.astype(str).astype(object)
        array[array == "nan"] = None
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


def read_labels(y: Any, missing_label: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Split `y` into its labels and the rows that have one.

    Returns
    -------
    labels : ndarray of shape (n_labelled,)
        Strings, numbers or booleans; never of object dtype.
    labelled : ndarray of bool of shape (n_samples,)
    """
    check_missing_label(missing_label)
    array = as_label_array(y)
    nan_is_missing = missing_label is not None and pd.isna(missing_label)
    if array.dtype == object:
        labelled = ~_missing_objects(array, missing_label)
        labels = _typed(array[labelled].tolist())
    else:
        labelled = ~pd.isna(array) if nan_is_missing else array != missing_label
        labels = array[labelled]
    if labels.dtype.kind == "f" and labels.size:
        if np.isnan(labels).any():
            raise ValueError(
                "Input y contains NaN. If those rows have no label, set "
                "missing_label=np.nan."
            )
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        if nan_is_missing or array.dtype == object:
            # Only the empty cells made these integers floats.
            labels = labels.astype(int)
    return labels, labelled


def read_row_labels(
    y: Any, n_rows: int, missing_label: Any
) -> tuple[np.ndarray, np.ndarray]:
    """As `read_labels`, for the `n_rows` rows of X. None means no label at all."""
    labels, labelled = read_labels([None] * n_rows if y is None else y, missing_label)
    if len(labelled) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and y has {len(labelled)} labels."
        )
    return labels, labelled


def _missing_objects(array: np.ndarray, missing_label: Any) -> np.ndarray:
    markers = {None, missing_label}
    if any(isinstance(label, str) for label in array):
        markers |= {-1, "-1", ""}
    stripped = (label.strip() if isinstance(label, str) else label for label in array)
    return np.fromiter((label in markers for label in stripped), bool, len(array))


def _typed(labels: list[Any]) -> np.ndarray:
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


def warn_about_labels(labels: np.ndarray, missing_label: Any) -> None:
    """Warn of labels that are legal but most likely a slip."""
    if labels.dtype.kind == "U":
        spellings = defaultdict(list)
        for label in np.unique(labels).tolist():
            key = unicodedata.normalize("NFKC", label).strip().casefold()
            spellings[key].append(label)
        if alike := [group for group in spellings.values() if len(group) > 1]:
            warnings.warn(
                "These labels differ only in case, surrounding spaces or Unicode form, "
                f"and count as different classes: {alike}. Spell them alike if they "
                "are one class.",
                stacklevel=3,
            )
    elif missing_label is None and 2 * np.sum(labels == -1) > labels.size:
        warnings.warn(
            "y is mostly -1, which counts as a class. If it marks the rows with no "
            "label, set missing_label=-1.",
            stacklevel=3,
        )


def labelled_accuracy(
    y: Any, predicted: np.ndarray, missing_label: Any, sample_weight: Any = None
) -> float:
    """Return the accuracy on the rows of `y` that have a label."""
    return accuracy_on(*read_labels(y, missing_label), predicted, sample_weight)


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
