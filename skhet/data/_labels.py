"""Reading `y`: which rows have a label, their classes and weights, and their folds."""

import re
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets

from skhet._exceptions import warn
from skhet.data._rows import is_frame, wrap_frame
from skhet.data._spelling import (
    did_you_mean,
    is_gap_mark,
    is_gap_word,
    likely_slips,
    respell,
    respell_keys,
    spelling,
    told_apart_by_case,
    usual_spellings,
)

UNLABELLED, NEVER_TESTED = -1, -1  # in place of a class's code, and of a fold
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

    The labels are an array of strings, numbers or booleans, and the rows a mask. The
    `known` classes keep their spelling, and count even if they look like gaps. If that
    list `is_closed`, any other "none" or -1 is a gap.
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
    are_codes = all(_INTEGER.fullmatch(w) or is_gap_word(w) for w in words - keys)
    if not are_codes and any(isinstance(value, str) for value in counts):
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
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    keys = [spelling(label) if isinstance(label, str) else "" for label in labels]
    pairs = zip(labels, keys, strict=True)
    labels = [int(key) if _INTEGER.fullmatch(key) else label for label, key in pairs]
    if not all(isinstance(label, Real | np.bool_) for label in labels):
        examples = {type(label): label for label in labels}.values()
        raise ValueError(
            "Unknown label type: labels must be all strings or all numbers, but y "
            f"holds {', '.join(map(repr, examples))}. Use one type."
        )
    return np.array(labels)


def read_row_labels(
    y: Any, n_rows: int, missing_label: Any, known: Any = (), *, is_closed: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """As `read_labels`, with checks of `y` as a whole. None means no label at all."""
    y = [None] * n_rows if y is None else y
    labels, labelled = read_labels(y, missing_label, known, is_closed=is_closed)
    if len(labelled) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} rows and y has {len(labelled)} labels."
        )
    classes = set() if is_closed else set(labels.tolist()).difference(known)
    are_serials = all(isinstance(c, str) and re.search(r"[\d@]", c) for c in classes)
    # One example for each of a hundred or two named classes is a real task.
    if len(classes) > max(n_rows / 2, 50 if are_serials else 200):
        raise ValueError(
            f"y has {len(classes):,} different labels in {n_rows:,} rows, such as "
            f"{min(classes)!r}, so it looks like a column of identifiers, texts or "
            "quantities. Pass the column of classes. If these are the classes, list "
            "them in classes=."
        )
    if not is_closed:
        warn_of_slips(labels, known)
    return labels, labelled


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
    classes = targets.classes.tolist()
    given = respell_keys(class_weight or {}, [*targets.names, *classes])
    pairs = list(zip(classes, targets.names, strict=True))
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


def deal_folds(codes: np.ndarray, n_folds: int, *, restart: bool = False) -> np.ndarray:
    """Deal out the rows of one class after another, and return each row's fold.

    A class's only row gets NEVER_TESTED, so that it always trains. Unlike
    StratifiedKFold, this accepts classes with fewer rows than there are folds.

    With `restart`, every class starts at fold 0, so that a fold takes rows from all
    classes alike and late folds may stay empty. Otherwise the folds are of even size.
    """
    counts = np.bincount(codes)
    turns = rank_within_class(codes)
    if not restart:
        turns += (np.cumsum(counts) - counts)[codes]
    return np.where(counts[codes] > 1, turns % n_folds, NEVER_TESTED)


def deal_tag_folds(indicators: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each row's fold, by iterative stratification, the rarest tag first.

    A row goes to the fold that has least of that tag, and of those to the smallest.
    """
    folds = np.full(len(indicators), NEVER_TESTED)
    held = np.zeros((n_folds, indicators.shape[1]), dtype=int)
    sizes = np.zeros(n_folds, dtype=int)
    for tag in np.argsort(indicators.sum(axis=0), kind="stable"):
        for row in np.flatnonzero(indicators[:, tag] & (folds == NEVER_TESTED)):
            folds[row] = fold = np.lexsort([sizes, held[:, tag]])[0]
            held[fold] += indicators[row]
            sizes[fold] += 1
    return folds
