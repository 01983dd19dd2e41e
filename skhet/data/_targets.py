"""A domain's classes, and each row's class and weight."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from skhet.data._labels import (
    MAX_CLASSES,
    as_label_array,
    read_row_labels,
    typed_labels,
)
from skhet.data._spelling import did_you_mean, respell_keys, spelling

UNLABELLED = -1


@dataclass(frozen=True)
class Targets:
    """Labels in the form that the mathematics needs.

    With tags, the codes only stratify: a row has its rarest tag's, or with no tag the
    code after the last.
    """

    classes: np.ndarray  # as `predict` returns them; sorted, unless they are tags
    names: list[Any]  # what the classes are called; differs only for recoded labels
    codes: np.ndarray  # each row's position in `classes`, or UNLABELLED
    weights: np.ndarray
    tags: np.ndarray | None = None  # (n_rows, n_classes), if `y` holds tags

    @property
    def are_tags(self) -> bool:
        return self.tags is not None

    def indicators(self, rows: np.ndarray) -> np.ndarray:
        """Return whether each of these rows has each class."""
        if self.tags is None:
            return self.codes[rows, None] == np.arange(len(self.classes))
        return self.tags[rows]

    def examples(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the labelled rows and their codes; a row comes once for each tag."""
        rows = self.labelled
        if self.tags is None:
            return rows, self.codes[rows]
        owners, codes = np.nonzero(self.tags[rows])
        return rows[owners], codes

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Return each class's summed weight among these labelled rows."""
        if self.tags is None:
            return np.bincount(self.codes[rows], self.weights[rows], len(self.classes))
        return self.weights[rows] @ self.tags[rows]

    @property
    def labelled(self) -> np.ndarray:
        """Positions of the labelled rows that carry weight."""
        return np.flatnonzero((self.codes != UNLABELLED) & (self.weights > 0))

    @property
    def is_pool(self) -> np.ndarray:
        """Mask of the unlabelled rows that carry weight."""
        return (self.codes == UNLABELLED) & (self.weights > 0)


def read_targets(
    y: Any,
    n_rows: int,
    *,
    classes: Any = None,
    missing_label: Any = None,
    sample_weight: Any = None,
    known: Any = (),
) -> Targets:
    """Encode `y`, which is None if no row has a label.

    Without `classes`, the `known` ones are read as in `read_labels`.
    """
    is_closed = classes is not None
    known = read_classes(classes) if is_closed else known
    labels, labelled = read_row_labels(
        y, n_rows, missing_label, known, is_closed=is_closed
    )
    names = predicted = known if is_closed else np.unique(labels)
    check_class_count(len(names))
    # cross_val_predict and the ensembles replace labels by their sorted positions.
    if names.dtype.kind == "U" and labels.dtype.kind in "iuf" and labels.size:
        predicted = np.arange(len(names))
    check_in_classes(labels, predicted)
    if predicted is not names:
        _check_order_of_codes(classes)
    codes = np.full(n_rows, UNLABELLED)
    if labels.size:
        codes[labelled] = np.searchsorted(predicted, labels)
    weights = read_weights(sample_weight, n_rows)
    return Targets(predicted, names.tolist(), codes, weights)


def check_class_count(n_classes: int) -> None:
    """Refuse more classes, or tags, than the stated limit."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. Check "
            "that y holds classes rather than identifiers, or merge the rare ones."
        )


def check_in_classes(labels: Any, classes: Any, what: str = "labels") -> None:
    """Refuse the labels that are not in `classes`, and offer the nearest that are."""
    known = np.asarray(classes).tolist()
    if outside := sorted(set(np.asarray(labels).tolist()).difference(known)):
        raise ValueError(
            f"y holds {what} that are not in classes: {outside[:20]}."
            f"{did_you_mean(outside, known)} Correct them, add them to classes, or "
            "mark unlabelled rows with missing_label."
        )


def _check_order_of_codes(classes: Any) -> None:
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


def read_classes(classes: Any, *, sort: bool = True) -> np.ndarray:
    """Return the `classes` parameter as an array, each class as it is spelt there."""
    if isinstance(classes, str) or not np.iterable(classes):
        raise TypeError(f"classes must be a list of labels or None; got {classes!r}.")
    labels = as_label_array(list(classes)).tolist()
    if any(pd.isna(c) or not spelling(c) for c in labels):
        raise ValueError(f"classes holds a value that means 'no label': {classes!r}.")
    names = typed_labels(labels)
    return np.unique(names) if sort or isinstance(classes, Set) else names


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return a weight for each row."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, not ({n_rows},).")
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one must be positive.")
    return weights


def read_class_weight(class_weight: Any, targets: Targets) -> np.ndarray | str:
    """Return "balanced", or one weight for each class."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return class_weight
    if not isinstance(class_weight, Mapping | None):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}."
        )
    given = respell_keys(
        class_weight or {}, [*targets.names, *targets.classes.tolist()]
    )
    pairs = list(zip(targets.classes.tolist(), targets.names, strict=True))
    # As in scikit-learn, a fold may lack a class if all that it has are weighted.
    strangers = set(given).difference(*pairs)
    if strangers and any(given.keys().isdisjoint(pair) for pair in pairs):
        raise ValueError(f"class_weight names labels that are no class: {strangers}.")
    weights = [given.get(label, given.get(name, 1.0)) for label, name in pairs]
    return check_array(
        weights, ensure_2d=False, ensure_non_negative=True, input_name="class_weight"
    )


def rank_within_class(codes: np.ndarray) -> np.ndarray:
    """Number the rows of each class 0, 1, 2, ... in their order."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), dtype=int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks
