"""Reading `weak_labels`, in any container, as a column of cells for each guesser."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from skhet.data._rows import frame_as_pandas
from skhet.data._spelling import is_gap_mark
from skhet.target._classes import COLLECTIONS
from skhet.target._marks import Label

# For each guesser's name, a cell for each row: a label, a tuple of tags, or None.
Guesses: TypeAlias = Mapping[str, np.ndarray]

# The name of a guesser that has none of its own.
WEAK_LABELS = "weak_labels"


def read_guesses(
    weak_labels: object, n_rows: int, tags: Sequence[Label] | None
) -> Guesses:
    """Read a column of guesses, or a table. `tags` is None for one label a row."""
    columns = _guess_columns(weak_labels, tags)
    advice = "A guesser is a column."
    if isinstance(weak_labels, Mapping):
        advice = "Cross-validation cannot slice a dict, so use a DataFrame."
    for name, cells in columns.items():
        if len(cells) != n_rows:
            raise ValueError(
                f"weak_labels needs a guess or a gap for each of the {n_rows} rows of "
                f"X, but {name!r} has {len(cells)}. {advice}"
            )
    read_cell = _read_guessed_class if tags is None else _read_guessed_tags
    return {
        name: np.fromiter(map(read_cell, cells), dtype=object)
        for name, cells in columns.items()
    }


def holds_tags(weak_labels: object) -> bool:
    """Tell whether the guesses can only be tags: sets, or lists that make no table."""
    columns = _guess_columns(weak_labels, None).values()
    return any(isinstance(cell, COLLECTIONS) for cells in columns for cell in cells)


def _guess_columns(
    weak_labels: object, tags: Sequence[Label] | None
) -> Mapping[str, Collection[object]]:
    """Return each guesser's cells, as they were given."""
    given = frame_as_pandas(weak_labels)
    if sparse.issparse(given):
        given = given.toarray()
    if isinstance(given, Mapping):
        return {str(name): list(cells) for name, cells in given.items()}
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(
            "weak_labels must hold a guess for each row, or be a table of guesses; got "
            f"{given!r:.80}. A model that guesses belongs in source=Teacher(model)."
        )
    if not isinstance(given, pd.DataFrame):
        cells = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
        may_be_tag_lists = tags is not None and getattr(given, "ndim", 1) == 1
        is_series = hasattr(given, "name")
        if is_series or not _are_rows_of_a_table(cells, may_be_tag_lists):
            return {str(getattr(given, "name", None) or WEAK_LABELS): cells}
        given = pd.DataFrame([list(row) for row in cells], dtype=object)
    if tags is not None and all(map(_is_indicator, given.to_numpy(object).flat)):
        return {WEAK_LABELS: _indicated_tags(given, tags)}
    if given.columns.has_duplicates:
        raise ValueError("Each column of weak_labels needs a name of its own.")
    prefix = f"{WEAK_LABELS} " if isinstance(given.columns, pd.RangeIndex) else ""
    return {f"{prefix}{name}": given[name] for name in given}


def _are_rows_of_a_table(cells: Iterable[object], may_be_tag_lists: bool) -> bool:
    """Tell whether the cells are lists of one length, with an item for each guesser."""
    rows = []
    for cell in cells:
        if not isinstance(cell, list | tuple | np.ndarray) or not len(cell):
            return False
        rows.append(cell)
    if len(set(map(len, rows))) != 1:
        return False
    return not (may_be_tag_lists and isinstance(rows[0][0], str))


def _is_indicator(cell: object) -> bool:
    return not isinstance(cell, COLLECTIONS) and (pd.isna(cell) or cell in (-1, 0, 1))


def _indicated_tags(
    matrix: pd.DataFrame, tags: Sequence[Label]
) -> list[np.ndarray | None]:
    """Return the tags of each row of an indicator matrix, or None for a row of gaps."""
    if not isinstance(matrix.columns, pd.RangeIndex):
        tags = list(matrix.columns)
    if matrix.shape[1] != len(tags):
        raise ValueError(
            f"weak_labels is an indicator matrix with {matrix.shape[1]} columns, "
            f"but there are {len(tags)} tags. Name the tags in classes=."
        )
    is_known = matrix.isin([0, 1]).to_numpy()
    if (is_known.any(axis=1) != is_known.all(axis=1)).any():
        raise ValueError(
            "A row of the indicator matrix weak_labels has gaps for only some "
            "tags. Give each tag a column of its own that holds [tag], [] or None."
        )
    names = np.array(tags, dtype=object)
    rows = zip(matrix.isin([1]).to_numpy(), is_known.all(axis=1), strict=True)
    return [names[has_tag] if is_guessed else None for has_tag, is_guessed in rows]


def _read_guessed_class(cell: object) -> Label:
    """Return a cell as a plain label, or None."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, COLLECTIONS):
        raise ValueError(
            f"weak_labels holds {cell!r:.80}, but a row has one label. Give each "
            "guesser a column, or set multilabel=True for tags."
        )
    if pd.isna(cell):
        return None
    if not isinstance(cell, float):
        return cell
    if not cell.is_integer():
        raise ValueError(
            f"weak_labels must hold classes, but holds the score {cell}. Pass each "
            "row's likeliest class, or the model as source=Teacher(model)."
        )
    return int(cell)


def _read_guessed_tags(cell: object) -> Label:
    """Return a cell as a tuple of tags, or as None or the mark by which it abstains."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, COLLECTIONS):
        return tuple(cell)
    tag = _read_guessed_class(cell)
    if tag is None or is_gap_mark(tag):
        return tag
    return (tag,)
