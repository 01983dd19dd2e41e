"""The vectorizer for texts, mixed tables and gaps, when the user gives none."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skhet._validation import check_option
from skhet.data._frames import is_frame, plain_frame
from skhet.data._spelling import did_you_mean
from skhet.preparation._cells import read_texts
from skhet.preparation._readers import (
    READERS,
    CategoryReader,
    DateReader,
    NumberReader,
    Reader,
    TextReader,
    VectorReader,
)
from skhet.preparation._table import (
    TEXT_COLUMN,
    as_table,
    dummy_columns,
    infer_kinds,
    is_table,
    needs_vectorizer,
    warn_of_lost_columns,
)
from skhet.preparation._text import vectorize_texts

KINDS = ("text", "category", "number", "boolean", "date", "vector", "ignored")


class DefaultVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts, or a table of mixed columns with gaps, into blocks of one matrix.

    The matrix is CSR if a column is read as text, and dense otherwise.

    Parameters
    ----------
    column_kinds : mapping, default=None
        The kinds of some columns. The others' are inferred.

    Attributes
    ----------
    column_kinds_ : dict
        One of `KINDS` for each column's name, or position if it has none. A list of
        texts has the one column "text".
    blocks_ : list of (name, kind, slice)
        The blocks of the matrix, none of which is empty. The kinds are "words" and
        "characters" (tf-idf of unit length), "category" (one-hot), "numbers", "date"
        and "vector" (in their own units, with the mean in a gap) and "missing"
        (indicators of the gaps in numbers).
    """

    def __init__(self, column_kinds: Mapping[Any, str] | None = None) -> None:
        self.column_kinds = column_kinds

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the kind of each column, and learn its terms, categories or mean."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the matrix of `X`."""
        given = dict(self.column_kinds or {})
        table = _nonempty_table(X, given)
        if absent := [column for column in given if column not in table.columns]:
            raise ValueError(
                f"column_kinds names columns that X lacks: {absent}."
                + did_you_mean(absent, table.columns)
            )
        kinds = {TEXT_COLUMN: "text"} | given
        if is_table(X):
            kinds = infer_kinds(table, given)
            warn_of_lost_columns(table.drop(columns=list(given)), kinds)

        fitted: list[tuple[Reader, list[Any]]] = []
        # Among the numbers they stay side by side, and are weighed as one block.
        dummies = dummy_columns(table, kinds)
        if numbers := [c for c in kinds if kinds[c] == "number" or c in dummies]:
            fitted.append(NumberReader.fit(table, numbers))
        for column, kind in kinds.items():
            if kind == "text":
                fitted.append(TextReader.fit(table, column))
            elif kind == "date":
                fitted.append(DateReader.fit(table, column))
            elif kind == "vector":
                fitted.append(VectorReader.fit(table, column))
            elif kind in ("category", "boolean") and column not in dummies:
                fitted.append(CategoryReader.fit(table, column, kind == "boolean"))
        matrices = [matrix for _, matrices in fitted for matrix in matrices]
        if not any(matrix.shape[1] for matrix in matrices):
            raise ValueError(
                f"There is nothing to learn from in these {len(table)} sample(s): "
                "every column is empty, constant or an identifier."
                if is_table(X)
                else "There is nothing to learn from: every text is empty."
            )
        self._set_fitted(kinds, [reader for reader, _ in fitted])
        return _join(matrices, is_sparse=self._has_text)

    def transform(self, X: Any) -> Any:
        """Return the matrix of `X`. Unseen words and categories count as absent."""
        table = self.table(X)
        matrices = [m for reader in self._readers for m in reader.transform(table)]
        return _join(matrices, is_sparse=self._has_text)

    def texts(self, X: Any) -> dict[Any, list[str]]:
        """Return the strings of each text column, with "" for a gap."""
        table = self.table(X)
        return {
            column: read_texts(table[column])
            for column, kind in self.column_kinds_.items()
            if kind == "text"
        }

    def from_texts(self, phrases: Sequence[str]) -> Any:
        """Return a matrix with `phrases` in every text column, and zeros elsewhere."""
        check_is_fitted(self)
        matrices = []
        for reader in self._readers:
            if isinstance(reader, TextReader):
                matrices += vectorize_texts(phrases, reader.vocabularies)
            else:
                width = sum(len(block.features) for block in reader.blocks())
                matrices.append(sparse.csr_matrix((len(phrases), width)))
        return _join(matrices, is_sparse=self._has_text)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names that are the same in any data set that has the same thing.

        They are a word itself, "chars:" and an n-gram, a numeric column's name,
        "column=category", "column:missing", and "column:time" and the like for a
        date. Two text columns may both have a word.
        """
        check_is_fitted(self)
        blocks = [block for reader in self._readers for block in reader.blocks()]
        return np.array([name for b in blocks for name in b.features], dtype=object)

    def to_state(self) -> dict[str, Any]:
        """Return all that was learnt, in containers and arrays."""
        check_is_fitted(self)
        keys = {reader: key for key, reader in READERS.items()}
        return {
            "columns": list(self.column_kinds_),
            "kinds": list(self.column_kinds_.values()),
            "readers": [(keys[type(r)], r.to_state()) for r in self._readers],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Return the fitted vectorizer that `to_state` described."""
        vectorizer = cls()
        vectorizer._set_fitted(
            dict(zip(state["columns"], state["kinds"], strict=True)),
            [READERS[key].from_state(fields) for key, fields in state["readers"]],
        )
        return vectorizer

    def _set_fitted(self, kinds: dict[Any, str], readers: list[Reader]) -> None:
        self.column_kinds_, self._readers = kinds, readers
        self._has_text = "text" in kinds.values()
        self.blocks_: list[tuple[str, str, slice]] = []
        start = 0
        for reader in readers:
            for name, kind, features in reader.blocks():
                if features:
                    self.blocks_.append(
                        (name, kind, slice(start, start + len(features)))
                    )
                    start += len(features)

    def table(self, X: Any) -> pd.DataFrame:
        """Return the columns of `fit` from `X`: by name if both have names."""
        check_is_fitted(self)
        columns = list(self.column_kinds_)
        table = _nonempty_table(X, columns)
        has_names = all(isinstance(c, str) for c in [columns[0], *table.columns[:1]])
        is_one_text_column = table.shape[1] == len(columns) == 1 and self._has_text
        if has_names and is_table(X) and not is_one_text_column:
            needed = [c for c in columns if self.column_kinds_[c] != "ignored"]
            # A struct that is empty in all these rows has no fields.
            empty = tuple(f"{c}." for c in table.columns.difference(columns))
            lost = [column for column in needed if column not in table.columns]
            if absent := [column for column in lost if not column.startswith(empty)]:
                raise ValueError(
                    f"X lacks columns that fit saw: {absent[:10]}."
                    + did_you_mean(table.columns.difference(columns), absent)
                )
            return table.reindex(columns=columns)
        if table.shape[1] != len(columns):
            given = f"has {table.shape[1]} columns" if is_table(X) else "holds texts"
            raise ValueError(
                f"X {given}, but fit saw {len(columns)} column(s): {columns[:10]}."
            )
        return table.set_axis(columns, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags


def choose_vectorizer(given: Any, rows: Any, column_kinds: Any = None) -> Any:
    """Return the user's vectorizer, the default one, or None for plain numbers."""
    if not isinstance(column_kinds, Mapping | None):
        raise TypeError(
            "column_kinds must be None or a dict such as {'postcode': 'category'}; "
            f"got {column_kinds!r}."
        )
    if not column_kinds:
        return (
            DefaultVectorizer() if given is None and needs_vectorizer(rows) else given
        )
    for column, kind in column_kinds.items():
        check_option(kind, f"column_kinds[{column!r}]", KINDS)
    if given is not None or sparse.issparse(rows):
        raise ValueError(
            "column_kinds applies to a table that skhet reads by itself, and not to a "
            "sparse matrix or beside a vectorizer. Leave it out."
        )
    return DefaultVectorizer(dict(column_kinds))


def shared_kinds(column_kinds: Any, rows: Any) -> dict[Any, str]:
    """Return the target's `column_kinds` for the named columns that `rows` have too."""
    names = {name for name in getattr(rows, "columns", []) if isinstance(name, str)}
    return {name: kind for name, kind in (column_kinds or {}).items() if name in names}


def _nonempty_table(X: Any, keep: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        raise TypeError(
            "X is a sparse matrix, but fit saw texts, a table or gaps. Pass rows of "
            "the same kind."
        )
    table = as_table(plain_frame(X if is_frame(X) else as_table(X), keep))
    if len(table) == 0:
        raise ValueError("X has no rows, and at least one is required.")
    return table


def _join(matrices: list[Any], *, is_sparse: bool) -> Any:
    if is_sparse:
        return sparse.hstack([sparse.csr_matrix(m) for m in matrices], format="csr")
    return np.hstack([m.toarray() if sparse.issparse(m) else m for m in matrices])
