"""Reading a `y` that gives each row any number of tags."""

from collections.abc import Sequence, Set
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_consistent_length

from skhet.data._labels import (
    COLLECTIONS,
    UNLABELLED,
    Targets,
    accuracy_on,
    check_class_count,
    check_in_classes,
    check_missing_label,
    read_classes,
    read_labels,
    read_targets,
    read_weights,
    typed_labels,
    warn_of_slips,
)
from skhet.data._rows import frame_as_pandas, is_frame
from skhet.data._spelling import is_gap_mark, respell, spelling

_OR_SETS = "If the rows are lists of numbered tags, pass each as a set."


def is_tags(y: Any, multilabel: Any = "auto") -> bool:
    """Tell whether `y` is an indicator matrix, or holds a collection of tags a row.

    As in scikit-learn, ``[["a"], ["b"]]`` is a column with one label a row.
    The parameter `multilabel`, unless it is "auto", decides instead.
    """
    if multilabel != "auto":
        return bool(multilabel)
    if isinstance(y, list | tuple) and all(_is_one_cell(row) for row in y):
        return False
    cells = y if sparse.issparse(y) else _as_cells(y)
    if cells.ndim == 1 and cells.dtype == object:
        return any(isinstance(cell, COLLECTIONS) for cell in cells)
    return cells.ndim == 2 and cells.shape[1] > 1


def read_tags(
    y: Any,
    classes: Any = None,
    missing_label: Any = None,
    *,
    extend: bool = False,
    multilabel: Any = "auto",
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn lists of tags, or an indicator matrix, into indicators.

    A row has no label if a gap, -1 or `missing_label` stands in place of its list, or
    in all of its columns. A listed tag that is not in `classes` is an error, or with
    `extend` comes after them. With ``multilabel=True``, rows that hold anything but
    indicators are lists of tags even if they are all of one length.

    Return the boolean indicators, the tags and the mask of the labelled rows. The tags
    are `classes` in their own order, or else a matrix's columns, or else sorted.
    """
    check_missing_label(missing_label)
    tags = None if classes is None else _read_names(classes)
    cells = _as_cells(y)
    if cells.ndim not in (1, 2):
        raise ValueError(
            "y must hold a list of tags for each row, or be an indicator matrix; it "
            f"has shape {cells.shape}."
        )
    is_declared = multilabel != "auto"
    if cells.ndim == 2 and is_declared and cells.dtype.kind in "UT":
        cells = _as_cells(cells.tolist())
    if cells.ndim == 2:
        indicators, labelled = _read_matrix(cells, missing_label)
        return indicators, _name_columns(y, cells.shape[1], tags), labelled

    labelled = _rows_with_a_list(cells, missing_label)
    rows = cells[labelled]
    if _are_indicator_rows(rows, bool(labelled.all()) and not is_declared):
        found, complete = _read_matrix(np.array(list(rows), object), missing_label)
        tags = _name_columns(None, found.shape[1], tags)
    else:
        owners, given = _flatten(rows, np.flatnonzero(labelled), missing_label, tags)
        if tags is None:
            warn_of_slips(given)
            tags = np.unique(given)
        elif not extend:
            check_in_classes(given, tags, "tags")
        elif outside := set(given.tolist()).difference(tags.tolist()):
            tags = typed_labels(tags.tolist() + sorted(outside))
        check_class_count(len(tags))
        found = np.zeros((len(rows), len(tags)), dtype=bool)
        found[owners, pd.Index(tags, dtype=object).get_indexer(given.tolist())] = True
        complete = np.ones(len(rows), dtype=bool)
    indicators = np.zeros((len(cells), len(tags)), dtype=bool)
    indicators[labelled] = found
    labelled[labelled.copy()] = complete
    return indicators, tags, labelled


def read_tag_targets(
    y: Any,
    n_rows: int,
    *,
    classes: Any = None,
    missing_label: Any = None,
    sample_weight: Any = None,
    multilabel: Any = "auto",
) -> Targets:
    """As `read_targets`, for a `y` that holds tags, or is None."""
    y = [None] * n_rows if y is None else y
    indicators, tags, labelled = read_tags(
        y, classes, missing_label, multilabel=multilabel
    )
    check_consistent_length(range(n_rows), indicators)
    sizes = np.where(indicators, indicators.sum(axis=0), np.inf)
    rarest = np.column_stack([sizes, np.full(n_rows, n_rows + 1)]).argmin(axis=1)
    codes = np.where(labelled, rarest, UNLABELLED)
    weights = read_weights(sample_weight, n_rows)
    return Targets(tags, tags.tolist(), codes, weights, indicators)


def read_source_targets(
    y: Any, n_rows: int, missing_label: Any, known: Sequence[Any]
) -> Targets:
    """Read a source's classes or tags. Its `names` are spelt as the `known` ones."""
    if is_tags(y):
        source = read_tag_targets(y, n_rows, missing_label=missing_label)
    else:
        present = set() if y is None else set(y)
        shared = [name for name in known if name in present]
        source = read_targets(y, n_rows, missing_label=missing_label, known=shared)
    return replace(source, names=respell(source.names, known))


def as_tag_sets(y: Any) -> np.ndarray:
    """Return each row's set of tags, or None for a row with no label."""
    indicators, tags, labelled = read_tags(y)
    sets = np.fromiter((set(tags[row].tolist()) for row in indicators), object)
    return np.where(labelled, sets, np.array(None))


def tag_accuracy(
    y: Any,
    predicted: np.ndarray,
    tags: np.ndarray,
    missing_label: Any,
    sample_weight: Any = None,
) -> float:
    """Return the share of the labelled rows whose tags are all predicted exactly."""
    # A fold may list a tag that no training row had, and then its row is wrong.
    indicators, _, labelled = read_tags(
        y, tags, missing_label, extend=True, multilabel=True
    )
    unknown = indicators.shape[1] - len(tags)
    predicted = np.pad(predicted, [(0, 0), (0, unknown)])
    return accuracy_on(indicators[labelled], labelled, predicted, sample_weight)


def hide_tags(y: Any, kept: np.ndarray, missing_label: Any) -> Any:
    """Return lists as an array of lists, and a matrix as a matrix, with only the
    `kept` rows labelled. Named columns stay so, in a DataFrame.
    """
    indicators, tags, _ = read_tags(y, None, missing_label)
    cells = _as_cells(y)
    if cells.ndim == 1:
        has_lists = _rows_with_a_list(cells, missing_label)
        if not _are_indicator_rows(cells[has_lists], all(has_lists)):
            return np.where(kept, cells, np.array(missing_label, dtype=object))
    # scikit-learn's scorers read no object array.
    mark: Any = missing_label if isinstance(missing_label, Real) else np.nan
    matrix = np.where(kept[:, None], indicators, mark)
    if not is_frame(y):
        return matrix
    return pd.DataFrame(matrix, getattr(y, "index", None), tags)


def _is_one_cell(row: Any) -> bool:
    is_sequence = isinstance(row, list | tuple | np.ndarray)
    return is_sequence and len(row) == 1 and not isinstance(row[0], COLLECTIONS)


def _as_cells(y: Any) -> np.ndarray:
    """Return a matrix, or a 1-d array with each row's collection as one object."""
    if sparse.issparse(y):
        return y.toarray()
    if isinstance(y, Sequence) and not isinstance(y, str | bytes):
        return np.fromiter(y, dtype=object, count=len(y))
    cells = np.asarray(frame_as_pandas(y))
    is_column = cells.shape[1:] == (1,) and cells.dtype == object
    return cells[:, 0] if is_column else cells


def _read_names(classes: Any) -> np.ndarray:
    """Keep the given order, as MultiLabelBinarizer does: it is that of y's columns."""
    names = read_classes(classes, sort=False)
    if repeated := sorted(set(names[pd.Index(names).duplicated()].tolist())):
        raise ValueError(f"Each tag must be named once, but these repeat: {repeated}.")
    return names


def _name_columns(y: Any, n_columns: int, tags: np.ndarray | None) -> np.ndarray:
    columns = list(getattr(frame_as_pandas(y), "columns", range(n_columns)))
    is_named = columns != list(range(n_columns))
    if tags is None:
        return _read_names(columns)
    if is_named and respell(columns, tags.tolist()) != tags.tolist():
        raise ValueError(
            f"y's columns must be the tags {tags.tolist()}, in that order, which is "
            f"the order of the predictions; got {columns}."
        )
    if len(tags) != n_columns:
        raise ValueError(
            f"y is an indicator matrix with {n_columns} columns, but there are "
            f"{len(tags)} tags in classes. {_OR_SETS}"
        )
    return tags


def _read_matrix(cells: np.ndarray, missing_label: Any) -> tuple[np.ndarray, ...]:
    """Return the indicators, and the mask of the labelled rows."""
    if missing_label in (0, 1):
        raise ValueError(
            f"missing_label={missing_label!r} cannot mark rows of an indicator "
            "matrix, which holds 0 and 1. Use -1 or np.nan."
        )
    table = pd.DataFrame(cells)
    missing = (table.isna() | table.isin([-1, missing_label])).to_numpy()
    valid = missing | table.isin([0, 1]).to_numpy()
    if not valid.all():
        raise ValueError(
            f"y has {cells.shape[1]} columns, so it must be an indicator matrix of 0 "
            f"and 1, but it holds {cells[~valid].tolist()[0]!r}. Multi-output and "
            f"continuous targets are not supported. {_OR_SETS}"
        )
    labelled = ~missing.all(axis=1)
    if (partial := np.flatnonzero(labelled & missing.any(axis=1))).size:
        raise ValueError(
            f"A row of y is only partly labelled: {cells[partial[0]].tolist()}. Write "
            "0 for a tag that the row does not have, or mark the whole row as missing."
        )
    return table.isin([1]).to_numpy(copy=True), labelled


def _rows_with_a_list(cells: np.ndarray, missing_label: Any) -> np.ndarray:
    labelled = np.array([isinstance(cell, COLLECTIONS) for cell in cells], dtype=bool)
    marks = "-1", spelling(missing_label)
    for row, cell in pd.Series(cells, dtype=object)[~labelled].dropna().items():
        if not (is_gap_mark(cell) or spelling(cell) in marks):
            raise ValueError(
                f"y must hold a list of tags for each row, but row {row} is {cell!r}. "
                "Write one tag as [tag], no tag as [] and an unlabelled row as None."
            )
    return labelled


def _are_indicator_rows(rows: np.ndarray, is_whole: bool) -> bool:
    """Tell a matrix, given row by row, from lists of numbered tags."""
    if any(isinstance(row, Set) for row in rows):
        return False
    widths = {len(row) for row in rows}
    values = [value for row in rows for value in row if value is not None]
    is_numeric = all(isinstance(value, Real | np.bool_) for value in values)
    if len(widths) != 1 or min(widths) < 2 or not is_numeric:
        return False
    repeats = any(len(set(row)) < len(row) for row in rows)
    return bool(is_whole or repeats or not any(value > 1 for value in values))


def _flatten(
    rows: np.ndarray, positions: np.ndarray, missing_label: Any, tags: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return every listed tag, after the number of the row that lists it."""
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    flat = np.fromiter((tag for row in rows for tag in row), object, len(owners))
    if any(isinstance(tag, (*COLLECTIONS, dict)) for tag in flat):
        raise ValueError("A tag must be a string or a number, but y nests collections.")
    given, is_tag = read_labels(
        flat,
        # In a list, "none" and the like can only be tags.
        np.nan if missing_label is None else missing_label,
        () if tags is None else tags,
    )
    if not is_tag.all():
        row = owners[~is_tag][0]
        raise ValueError(
            f"Row {positions[row]} of y has an empty tag: {list(rows[row])}. Write no "
            "tag as [] and an unlabelled row as None."
        )
    is_binary = given.dtype.kind in "biu" and all(set(row) <= {0, 1} for row in rows)
    if is_binary and any(len(set(row)) < len(row) for row in rows):
        raise ValueError(
            "y looks like an indicator matrix, but its rows differ in length. "
            + _OR_SETS
        )
    return owners, given
