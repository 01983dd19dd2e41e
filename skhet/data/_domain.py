"""Another data set, held as a constructor parameter."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._persistence import read_state, stamp_state
from skhet._validation import check_transformer
from skhet.data._rows import (
    Rows,
    frame_as_pandas,
    frame_columns,
    frame_of_cells,
    is_frame,
)
from skhet.data._table import Form, Table
from skhet.target._index import check_row_order
from skhet.target._reading import as_labels_or_tag_sets

SOURCE_SIDE = "The source side of pairs"
TARGET_SIDE = "The target side of pairs"


class SharedByClones:
    """A mixin for large, immutable parameters, which `clone` and `deepcopy` share."""

    def __sklearn_clone__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Domain(SharedByClones):
    """A data set to transfer from, with its own features and labels.

    A `Domain` is a constructor parameter: clones share it, cross-validation never
    slices it, and earlier Pipeline steps never see it. A fitted classifier or
    augmenter is saved without its rows.

    Parameters
    ----------
    X : array-like, sparse matrix, DataFrame or list of str
        The rows. A DataFrame is stored as an array and its column names.
    y : array-like of shape (n_samples,), default=None
        The labels, or each row's tags. A source needs them;
        auxiliary data does not.
    name : str, default=None
        Give one to tell several sources apart in messages and `evidence_weights_`.
    label_terms : mapping, default=None
        Describe the classes whose names are codes, as in ``{"sci.med": "medicine"}``.
        Entries override the estimator's `label_terms` for this data set.
    feature_names : array-like of str of shape (n_features,), default=None
        Name the columns of an array, so that they can be matched to the target's.
    vectorizer : transformer, default=None
        Give one if these rows need another than the estimator's, as for their language.
    pairs : tuple of (source_form, target_form), default=None
        The same unlabelled things in both forms, row by row, such as translated
        documents. They link a source that shares no column with the target. The
        first form is that of `X`, and the second that of the rows that the
        classifier receives. Each side is stored as a `Domain` with no labels.

    Examples
    --------
    >>> from skhet import Domain
    >>> Domain(["a late goal", "shares fell"], ["sport", "finance"], name="news")
    Domain(name='news', shape=(2,))
    """

    X: Rows
    y: Any = None
    _: KW_ONLY
    name: str | None = None
    label_terms: Mapping[Any, Any] | None = None
    feature_names: Any = None
    vectorizer: Any = None
    pairs: Any = None
    _dtypes: list[str] | None = field(default=None, init=False)
    _has_rows: bool = field(default=True, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"A Domain's name must be a string; got {self.name!r}.")
        check_transformer(self.vectorizer, "A Domain's vectorizer")
        table = Table.of(self.X, "The Domain's X")
        y = None if self.y is None else _stored_labels(self.y, table)
        rows = table.given
        if table.form is Form.FRAME:
            is_ours_to_read = self.vectorizer is None and self.feature_names is None
            rows = table.cells if is_ours_to_read else frame_as_pandas(rows)
        # The instance is frozen, so assignments go through its dictionary.
        vars(self).update(
            X=_without_frame(rows),
            y=y,
            label_terms=check_label_terms(self.label_terms),
            feature_names=_column_names(rows, self.feature_names),
            _dtypes=list(map(_dtype_name, rows.dtypes)) if is_frame(rows) else None,
        )
        if self.pairs is not None:
            vars(self)["pairs"] = _stored_pairs(self.pairs, self.table)

    @property
    def table(self) -> Table:
        """The rows, with their column names and dtypes.

        :meta private:
        """
        names = self.feature_names
        has_categories = "category" in (self._dtypes or [])
        if sparse.issparse(self.X) or (names is None and not has_categories):
            table = Table.of(self.X, "The Domain's X")
            return table if names is None else table.named(names.tolist())
        frame = _with_dtypes(frame_of_cells(self.X), self._dtypes or [])
        if names is not None:
            frame = frame.set_axis(names, axis=1)
        return Table.of(frame, "The Domain's X")

    @property
    def has_rows(self) -> bool:
        """False if it comes from a model that was saved without its rows.

        :meta private:
        """
        return self._has_rows

    def __repr__(self) -> str:
        name = "" if self.name is None else f"name={self.name!r}, "
        rows = f"shape={self.X.shape}" if self._has_rows else "rows left out"
        return f"Domain({name}{rows})"

    def __getstate__(self) -> dict[str, Any]:
        return stamp_state(vars(self) | _without_times(self.X))

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = read_state(state, self)
        for position, is_date, text in state.pop("times", []):
            time = pd.Timestamp(text) if is_date else pd.Timedelta(text)
            state["X"].flat[position] = time
        vars(self).update(state)


def _stored_labels(y: object, table: Table) -> np.ndarray:
    check_row_order(table.index, y=y)
    labels = as_labels_or_tag_sets(y)
    if len(labels) != len(table):
        raise ValueError(
            f"The Domain's X has {len(table)} rows, but its y has {len(labels)} "
            "labels. They must have the same length."
        )
    return labels


def _column_names(
    rows: Rows, feature_names: Iterable[object] | None
) -> np.ndarray | None:
    if feature_names is None:
        return frame_columns(rows)
    names = np.array([str(name) for name in feature_names], dtype=object)
    if rows.shape[1:] != names.shape:
        raise ValueError(
            f"The Domain has {len(names)} feature_names, but its X has shape "
            f"{rows.shape}. Give one name for each column."
        )
    return names


def _stored_pairs(pairs: object, source: Table) -> tuple[Domain, Domain]:
    if not isinstance(pairs, list | tuple) or len(pairs) != 2:
        got = type(pairs).__name__
        if isinstance(pairs, list | tuple):
            got = f"{len(pairs)} items"
        raise TypeError(
            "pairs must be a tuple of two sets of rows, (as the source has them, as "
            f"the target has them); got {got}."
        )
    source_side = _as_side(pairs[0], SOURCE_SIDE)
    target_side = _as_side(pairs[1], TARGET_SIDE)
    n_source = source_side.X.shape[0]
    n_target = target_side.X.shape[0]
    if n_source != n_target or n_target < 2:
        raise ValueError(
            f"The source side of pairs has {n_source} rows, and the target side has "
            f"{n_target}. Both must hold the same things, row by row, and at least two."
        )
    check_same_form(source_side.table, SOURCE_SIDE, source, "Domain's X")
    return source_side, target_side


def _as_side(rows: Rows, name: str) -> Domain:
    return rows if isinstance(rows, Domain) else Domain(Table.of(rows, name))


def check_same_form(side: Table, side_name: str, table: Table, name: str) -> None:
    """Refuse a side of the pairs unless it has the columns of `table`."""
    are_named = side.feature_names is not None and table.feature_names is not None
    if are_named and side.columns != table.columns:
        lacking = sorted(set(table.columns) - set(side.columns))
        extra = sorted(set(side.columns) - set(table.columns))
        faults = []
        if lacking:
            faults.append(f"lacks {lacking[:5]}")
        if extra:
            faults.append(f"has {extra[:5]} besides")
        raise ValueError(
            f"{side_name} must have the columns of the {name}, but it "
            f"{' and '.join(faults) or 'has them in another order'}."
        )
    if _describe_width(side) != _describe_width(table):
        raise ValueError(
            f"{side_name} {_describe_width(side)}, but the {name} "
            f"{_describe_width(table)}. Write pairs=(as the source has them, as the "
            "target has them)."
        )


def _describe_width(table: Table) -> str:
    return f"has {table.n_columns} columns" if table.has_columns else "holds texts"


def _dtype_name(dtype: object) -> str:
    """Return a name that pandas can read back."""
    try:
        pd.api.types.pandas_dtype(dtype if isinstance(dtype, np.dtype) else str(dtype))
    except (TypeError, NotImplementedError):
        return "object"  # such as Arrow's lists
    return str(dtype)


def _without_times(X: Rows) -> dict[str, Any]:
    """Return the saved state of `X`, with dates and durations set aside as text.

    skops cannot store them inside an array of objects.
    """
    times = [
        (position, isinstance(cell, datetime), str(cell))
        for position, cell in enumerate(X.flat if X.dtype == object else ())
        if isinstance(cell, datetime | timedelta)
    ]
    if times:
        X = X.copy()
        X.flat[[position for position, _, _ in times]] = None
    return {"X": X, "times": times}


def _without_frame(X: Rows) -> Rows:
    """Return the rows as an array or a CSR matrix, with NaN for each gap in a table."""
    if sparse.issparse(X):
        return X.tocsr()
    array = X.to_numpy() if is_frame(X) else X
    if array.dtype == object and array.ndim == 2:
        return np.where(pd.isna(array), np.nan, array)
    return array


def _with_dtypes(frame: pd.DataFrame, dtypes: list[str]) -> pd.DataFrame:
    # Only those that differ, as there may be tens of thousands.
    present = [str(dtype) for dtype in frame.dtypes]
    return frame.astype(
        {i: name for i, name in enumerate(dtypes) if name != present[i]}
    )


def as_domains(value: object, name: str) -> list[Domain]:
    """Return the parameter `name`, which takes None, a Domain or a list, as a list."""
    if value is None:
        return []
    given = value if isinstance(value, list | tuple) else [value]
    domains = [domain for domain in given if isinstance(domain, Domain)]
    if len(domains) < len(given):
        raise TypeError(
            f"{name} must be a Domain or a list of them; got a bare "
            f"{type(value).__name__}. Write {name}=Domain(X, y)."
        )
    return domains


def without_rows(value: Any) -> Any:
    """Return a Domain, or a list of them, with its names but no row, label or pair."""
    if isinstance(value, list | tuple):
        return type(value)(map(without_rows, value))
    if not isinstance(value, Domain):
        return value
    empty = object.__new__(Domain)
    left_out = {"X": value.X[:0].copy(), "y": None, "pairs": None, "_has_rows": False}
    vars(empty).update(vars(value) | left_out)
    return empty


def restore_rows(emptied: list[Domain], whole: list[Domain]) -> None:
    """Undo `without_rows` in place, so that the models that hold them get the rows."""
    for domain, original in zip(emptied, whole, strict=True):
        vars(domain).update(vars(original), _has_rows=original.has_rows)


def check_has_rows(domains: list[Domain], name: str) -> None:
    """Refuse to fit on what `without_rows` left of the parameter `name`."""
    if not all(domain.has_rows for domain in domains):
        raise ValueError(
            f"This model was saved without the rows of its {name} data. To fit it, "
            f"give them again with set_params({name}=Domain(...)), or do without "
            f"them with set_params({name}=None)."
        )


def check_label_terms(label_terms: Any) -> dict[Any, str] | None:
    """Return `label_terms` as a dict of strings; a list of words is joined."""
    if label_terms is None:
        return None
    if not hasattr(label_terms, "items"):
        raise TypeError(
            "label_terms must map labels to words, such as {'sci.med': 'medicine'}; "
            f"got {type(label_terms).__name__}."
        )
    checked = {}
    for label, terms in label_terms.items():
        words = terms if isinstance(terms, list | tuple) else [terms]
        if not all(isinstance(word, str) for word in words):
            raise TypeError(
                f"label_terms[{label!r}] must be a string or a list of strings; "
                f"got {terms!r}."
            )
        checked[label] = " ".join(words)
    return checked
