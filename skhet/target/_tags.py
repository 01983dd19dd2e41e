"""Reading a `y` that gives each row any number of tags."""

from collections.abc import Sequence, Set
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._rows import frame_as_pandas
from skhet.data._spelling import is_gap_mark, respell, spelling
from skhet.target._classes import (
    COLLECTIONS,
    check_class_count,
    check_in_classes,
    positions_in,
    read_classes,
    read_labels,
    warn_of_slips,
    with_new_classes,
)
from skhet.target._marks import MissingLabel, check_missing_label

Multilabel: TypeAlias = bool | Literal["auto"]

_OR_SETS = "If the rows are lists of numbered tags, pass each as a set."


def is_tags(y: object, multilabel: Multilabel = "auto") -> bool:
    """Tell whether `y` is an indicator matrix, or holds a collection of tags a row.

    As in scikit-learn, ``[["a"], ["b"]]`` is a column with one label a row.
    The parameter `multilabel`, unless it is "auto", decides instead.
    """
    if multilabel != "auto":
        return bool(multilabel)
    if isinstance(y, list | tuple) and all(map(_is_one_cell, y)):
        return False
    cells = y if isinstance(y, sparse.sparray | sparse.spmatrix) else as_tag_cells(y)
    if cells.ndim == 1 and cells.dtype == object:
        return any(isinstance(cell, COLLECTIONS) for cell in cells)
    return cells.ndim == 2 and cells.shape[1] > 1


def read_tags(
    y: object,
    classes: object = None,
    missing_label: MissingLabel = None,
    *,
    extend: bool = False,
    multilabel: Multilabel = "auto",
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Turn lists of tags, or an indicator matrix, into indicators.

    A row has no label if a gap, -1 or `missing_label` stands in place of its list, or
    in all of its columns. A listed tag that is not in `classes` is an error, or with
    `extend` comes after them. With ``multilabel=True``, rows that hold anything but
    indicators are lists of tags even if they are all of one length.

    Returns
    -------
    indicators : sparse boolean array of shape (n_rows, n_tags)
    tags : ndarray of shape (n_tags,)
        `classes` in their own order, or else a matrix's columns, or else sorted.
    is_labelled : ndarray of shape (n_rows,)
    """
    check_missing_label(missing_label)
    tags = None if classes is None else _read_tag_names(classes)
    cells = as_tag_cells(y)
    if cells.ndim not in (1, 2):
        raise ValueError(
            "y must hold a list of tags for each row, or be an indicator matrix; it "
            f"has shape {cells.shape}."
        )
    is_declared = multilabel != "auto"
    if cells.ndim == 2 and is_declared and cells.dtype.kind in "UT":
        cells = as_tag_cells(cells.tolist())
    if cells.ndim == 2:
        indicators, is_labelled = _read_indicators(cells, missing_label)
        tags = _name_columns(y, cells.shape[1], tags)
        return sparse.csr_array(indicators), tags, is_labelled

    is_labelled = _rows_with_a_list(cells, missing_label)
    positions = np.flatnonzero(is_labelled)
    lists = cells[positions]
    if _are_indicator_rows(lists, bool(is_labelled.all()) and not is_declared):
        matrix = np.array(list(lists), dtype=object)
        indicators, is_labelled[positions] = _read_indicators(matrix, missing_label)
        tags = _name_columns(None, indicators.shape[1], tags)
        owners, codes = np.nonzero(indicators)
    else:
        owners, listed = _flatten(lists, positions, missing_label, tags)
        tags = _all_tags(listed, tags, extend)
        codes = positions_in(tags, listed)
    entries = np.ones(len(codes), dtype=bool), (positions[owners], codes)
    return sparse.csr_array(entries, shape=(len(cells), len(tags))), tags, is_labelled


def lists_tags(y: object, missing_label: MissingLabel) -> bool:
    """Tell whether `y` names each row's tags, rather than holding indicators."""
    cells = as_tag_cells(y)
    if cells.ndim != 1:
        return False
    has_list = _rows_with_a_list(cells, missing_label)
    return not _are_indicator_rows(cells[has_list], bool(has_list.all()))


def as_tag_cells(y: object) -> np.ndarray:
    """Return a matrix, or a 1-d array with each row's collection as one object."""
    if isinstance(y, sparse.sparray | sparse.spmatrix):
        return y.toarray()
    if isinstance(y, Sequence) and not isinstance(y, str | bytes):
        return np.fromiter(y, dtype=object, count=len(y))
    cells = np.asarray(frame_as_pandas(y))
    if cells.shape[1:] == (1,) and cells.dtype == object:
        return cells[:, 0]
    return cells


def _is_one_cell(row: object) -> bool:
    if not isinstance(row, list | tuple | np.ndarray):
        return False
    return len(row) == 1 and not isinstance(row[0], COLLECTIONS)


def _read_tag_names(classes: object) -> np.ndarray:
    """Return the tags in their given order, which is that of the columns of `y`."""
    names = read_classes(classes, sort=False)
    repeated = sorted(set(names[pd.Index(names).duplicated()].tolist()))
    if repeated:
        raise ValueError(f"Each tag must be named once, but these repeat: {repeated}.")
    return names


def _all_tags(listed: np.ndarray, tags: np.ndarray | None, extend: bool) -> np.ndarray:
    """Return the tags that name the columns, given those that the rows list."""
    if tags is None:
        warn_of_slips(listed)
        tags = np.unique(listed)
    elif extend:
        tags = with_new_classes(tags, listed)
    else:
        check_in_classes(listed, tags, "tags")
    check_class_count(len(tags))
    return tags


def _name_columns(y: object, n_columns: int, tags: np.ndarray | None) -> np.ndarray:
    """Return the tags of an indicator matrix's columns."""
    numbers = list(range(n_columns))
    columns = list(getattr(frame_as_pandas(y), "columns", numbers))
    if tags is None:
        return _read_tag_names(columns)
    if columns != numbers and respell(columns, tags.tolist()) != tags.tolist():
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


def _read_indicators(
    cells: np.ndarray, missing_label: MissingLabel
) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix as truth values, and the mask of its labelled rows."""
    if missing_label in (0, 1):
        raise ValueError(
            f"missing_label={missing_label!r} cannot mark rows of an indicator "
            "matrix, which holds 0 and 1. Use -1 or np.nan."
        )
    table = pd.DataFrame(cells)
    is_missing = (table.isna() | table.isin([-1, missing_label])).to_numpy()
    is_valid = is_missing | table.isin([0, 1]).to_numpy()
    if not is_valid.all():
        raise ValueError(
            f"y has {cells.shape[1]} columns, so it must be an indicator matrix of 0 "
            f"and 1, but it holds {cells[~is_valid].tolist()[0]!r}. Multi-output and "
            f"continuous targets are not supported. {_OR_SETS}"
        )
    is_labelled = ~is_missing.all(axis=1)
    partial = np.flatnonzero(is_labelled & is_missing.any(axis=1))
    if partial.size:
        raise ValueError(
            f"A row of y is only partly labelled: {cells[partial[0]].tolist()}. Write "
            "0 for a tag that the row does not have, or mark the whole row as missing."
        )
    return table.isin([1]).to_numpy(dtype=bool), is_labelled


def _rows_with_a_list(cells: np.ndarray, missing_label: MissingLabel) -> np.ndarray:
    """Return the mask of the collections. Every other cell must mean "no label"."""
    has_list = np.array([isinstance(cell, COLLECTIONS) for cell in cells], dtype=bool)
    marks = {"-1", spelling(missing_label)}
    for row, cell in pd.Series(cells, dtype=object)[~has_list].dropna().items():
        if not (is_gap_mark(cell) or spelling(cell) in marks):
            raise ValueError(
                f"y must hold a list of tags for each row, but row {row} is {cell!r}. "
                "Write one tag as [tag], no tag as [] and an unlabelled row as None."
            )
    return has_list


def _are_indicator_rows(rows: np.ndarray, is_whole: bool) -> bool:
    """Tell a matrix, given row by row, from lists of numbered tags."""
    if any(isinstance(row, Set) for row in rows):
        return False
    widths = {len(row) for row in rows}
    values = [value for row in rows for value in row if value is not None]
    is_numeric = all(isinstance(value, Real | np.bool_) for value in values)
    if len(widths) != 1 or min(widths) < 2 or not is_numeric:
        return False
    has_repeats = any(len(set(row)) < len(row) for row in rows)
    return is_whole or has_repeats or not any(value > 1 for value in values)


def _flatten(
    rows: np.ndarray,
    positions: np.ndarray,
    missing_label: MissingLabel,
    tags: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every listed tag, the number of its row in `rows` and the tag."""
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    flat = np.fromiter((tag for row in rows for tag in row), object, len(owners))
    if any(isinstance(tag, (*COLLECTIONS, dict)) for tag in flat):
        raise ValueError("A tag must be a string or a number, but y nests collections.")
    if missing_label is None:
        # In a list, "none" and the like can only be tags.
        missing_label = np.nan
    listed, is_tag = read_labels(flat, missing_label, () if tags is None else tags)
    if not is_tag.all():
        row = owners[~is_tag][0]
        raise ValueError(
            f"Row {positions[row]} of y has an empty tag: {list(rows[row])}. Write no "
            "tag as [] and an unlabelled row as None."
        )
    is_binary = listed.dtype.kind in "biu" and all(set(row) <= {0, 1} for row in rows)
    if is_binary and any(len(set(row)) < len(row) for row in rows):
        raise ValueError(
            "y looks like an indicator matrix, but its rows differ in length. "
            + _OR_SETS
        )
    return owners, listed
