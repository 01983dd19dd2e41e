"""One reader for each kind of column: fitted on a table, it gives named blocks.

`fit` returns the reader and its matrices for that table, one for each of `blocks()`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skhet._validation import check_option
from skhet.data._rows import apply_vectorizer, is_frame, plain_frame, reads_texts
from skhet.data._spelling import did_you_mean, told_apart_by_case, usual_spellings
from skhet.preparation._cells import (
    DAYS_A_YEAR,
    DateFormat,
    as_numbers,
    category_key,
    decimal_mark,
    distinct_cells,
    fit_dates,
    read_categories,
    read_days,
    read_texts,
    read_values,
    read_vectors,
    shared_unit,
    without_outliers,
)
from skhet.preparation._table import (
    TEXT_COLUMN,
    as_table,
    dummy_columns,
    has_numeric_dtype,
    infer_kinds,
    is_table,
    needs_vectorizer,
    warn_of_lost_columns,
)
from skhet.preparation._text import (
    Vocabulary,
    digest,
    fit_vocabularies,
    vectorize_texts,
)

_DIGEST_DIGITS = 6
_DAYS_IN = {"day": 1.0, "week": 7.0, "year": DAYS_A_YEAR}
# The categories that `pandas.read_csv` turns into gaps.
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "null", "NULL")


class BlockNames(NamedTuple):
    name: str
    kind: str
    features: list[str]


def feature_name(column: Any) -> str:
    """Name a column that has only a position as scikit-learn does."""
    return column if isinstance(column, str) else f"x{column}"


class Reader:
    """The fields of a reader are plain values, so they are its saved state.

    A field's default reads cells as the files that were saved without it expect.
    """

    def blocks(self) -> list[BlockNames]:
        raise NotImplementedError

    def transform(self, table: pd.DataFrame) -> list[Any]:
        raise NotImplementedError

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


@dataclass
class TextReader(Reader):
    column: Any
    vocabularies: list[Vocabulary]

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        texts = read_texts(table[column])
        vocabularies, matrices = fit_vocabularies(texts)
        return cls(column, vocabularies), matrices

    def blocks(self) -> list[BlockNames]:
        return [
            BlockNames(f"{feature_name(self.column)}:{v.kind}", v.kind, v.names())
            for v in self.vocabularies
        ]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        return vectorize_texts(read_texts(table[self.column]), self.vocabularies)

    def to_state(self) -> dict[str, Any]:
        vocabularies = [vocabulary.to_state() for vocabulary in self.vocabularies]
        return {"column": self.column, "vocabularies": vocabularies}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vocabularies = [Vocabulary.from_state(v) for v in state["vocabularies"]]
        return cls(state["column"], vocabularies)


@dataclass
class CategoryReader(Reader):
    """One-hot columns. A category of a single row is known only by a short digest."""

    column: Any
    boolean: bool
    categories: list[str]
    gap: str | None = None  # the category that a gap stands for, such as "None"

    @classmethod
    def fit(
        cls, table: pd.DataFrame, column: Any, boolean: bool
    ) -> tuple[Self, list[Any]]:
        codes, names = read_categories(table[column], boolean=boolean)
        counts = Counter(np.array(names, dtype=object)[codes[codes >= 0]])
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[category_key(name)] += count
        usual = {category_key(name): name for name in usual_spellings(counts)}
        categories = {
            usual[key] if total > 1 or boolean else digest(key, _DIGEST_DIGITS)
            for key, total in totals.items()
        }
        categories.update(
            name for name in told_apart_by_case(counts) if counts[name] > 1
        )
        if len(usual) == 1:  # as in "AA", "Aa" and "aa", the spelling is all there is
            categories |= {name for name, count in counts.items() if count > 1}
        gaps = [name for name in _READ_AS_GAPS if name in categories]
        gap = gaps[0] if gaps and codes.min() >= 0 else None
        order = sorted(categories, key=lambda name: (category_key(name), name))
        reader = cls(column, boolean, order, gap)
        return reader, [reader._one_hot(codes, names)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        features = [f"{name}={category}" for category in self.categories]
        return [BlockNames(f"{name}:category", "category", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        cells = read_categories(table[self.column], boolean=self.boolean)
        return [self._one_hot(*cells)]

    def _one_hot(self, codes: np.ndarray, names: list[str]) -> sparse.csr_matrix:
        exact: dict[Any, int] = {name: i for i, name in enumerate(self.categories)}
        alike = {category_key(name): i for name, i in exact.items()}
        # A CSV file turns the code "1.50" into 1.5.
        alike = {k.rstrip("0"): i for k, i in alike.items() if "." in k} | alike

        def find(name: str) -> int:
            key = category_key(name)
            return exact.get(
                name, alike.get(key, exact.get(digest(key, _DIGEST_DIGITS), -1))
            )

        columns = np.array([*map(find, names), exact.get(self.gap, -1)])[codes]
        rows = np.flatnonzero(columns >= 0)
        shape = len(codes), len(self.categories)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, columns[rows])), shape)


@dataclass
class NumberReader(Reader):
    """All the numeric columns: their values, and which of them were gaps."""

    columns: list[Any]
    decimal_commas: list[Any]  # the columns that write a half as "0,5"
    means: np.ndarray
    has_gaps: np.ndarray
    units: Sequence[tuple[Any, str]] = ()  # the columns that write one, as in "3kg"
    decimal_points: list[Any] | None = None  # those that write "0.5"; None is the rest

    @classmethod
    def fit(cls, table: pd.DataFrame, columns: list[Any]) -> tuple[Self, list[Any]]:
        table = table[columns]
        marks: dict[str | None, list[Any]] = {",": [], ".": [], None: []}
        units = []
        for name in table.columns[~has_numeric_dtype(table)].tolist():
            cells = distinct_cells(table[name])[1]
            if unit := shared_unit(cells):
                units.append((name, unit))
            marks[decimal_mark(cells, unit)].append(name)
        zeros = np.zeros(len(columns))
        reader = cls(columns, marks[","], zeros, zeros, units, marks["."])
        values = reader.numbers(table)
        reader.means, reader.has_gaps = _means(values), np.isnan(values).any(axis=0)
        return reader, reader._impute(values)

    def blocks(self) -> list[BlockNames]:
        names = [feature_name(column) for column in self.columns]
        gaps = [f"{names[i]}:missing" for i in np.flatnonzero(self.has_gaps)]
        return [
            BlockNames("numbers", "numbers", names),
            BlockNames("missing", "missing", gaps),
        ]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        return self._impute(self.numbers(table))

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """Return the columns' values, with NaN for a gap."""
        table, names = table[self.columns], self.columns
        values = np.empty(table.shape)
        is_numeric = has_numeric_dtype(table, "biuf")
        values[:, is_numeric] = table.iloc[:, is_numeric].to_numpy(
            float, na_value=np.nan
        )
        points = names if self.decimal_points is None else self.decimal_points
        marks = dict.fromkeys(points, ".") | dict.fromkeys(self.decimal_commas, ",")
        for i in np.flatnonzero(~is_numeric):
            convert = partial(
                as_numbers,
                unit=dict(self.units).get(names[i], ""),
                decimal=marks.get(names[i]),
                typical=self.means[i],
            )
            values[:, i] = read_values(table.iloc[:, i], convert, names[i], "numbers")
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise ValueError(
                f"Column {names[infinite.argmax()]!r} contains infinity. Replace it "
                "with a number, or with NaN for a gap."
            )
        return values

    def _impute(self, values: np.ndarray) -> list[Any]:
        gaps = np.isnan(values)
        return [np.where(gaps, self.means, values), gaps[:, self.has_gaps] * 1.0]


@dataclass
class DateReader(Reader):
    """The time in years, and its phase in each cycle that the dates go round."""

    column: Any
    day_first: dict[str, bool] | bool  # one value holds for every separator
    cycles: list[str]
    means: np.ndarray
    zone: str | None = "UTC"
    first_year: int | None = None

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        form, days = fit_dates(table[column], column)
        known = days[~np.isnan(without_outliers(days[:, None])[:, 0])]
        # Dates with no time of day, or all on a Monday, differ by no more than the
        # hour by which summer time moves them.
        cycles = [
            cycle
            for cycle, period in _DAYS_IN.items()
            if known.size
            and np.ptp(known) >= 0.75 * period
            and np.abs(np.exp(2j * np.pi * known / period).mean()) < 0.98
        ]
        features = _date_features(days, cycles)
        reader = cls(column, form.day_first, cycles, _means(features), *form[1:])
        return reader, [np.where(np.isnan(features), reader.means, features)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        phases = [f"{cycle}_{part}" for cycle in self.cycles for part in ("sin", "cos")]
        features = [f"{name}:{feature}" for feature in ["time", *phases]]
        return [BlockNames(f"{name}:date", "date", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        orders = self.day_first
        orders = orders if isinstance(orders, dict) else dict.fromkeys("-/.", orders)
        form = DateFormat(orders, self.zone, self.first_year)
        days = read_days(table[self.column], self.column, form)
        features = _date_features(days, self.cycles)
        return [np.where(np.isnan(features), self.means, features)]


@dataclass
class VectorReader(Reader):
    """A column with a list of numbers in each cell, such as an embedding."""

    column: Any
    means: np.ndarray

    @classmethod
    def fit(cls, table: pd.DataFrame, column: Any) -> tuple[Self, list[Any]]:
        values = read_vectors(table[column], column)
        reader = cls(column, _means(values))
        return reader, [np.where(np.isnan(values), reader.means, values)]

    def blocks(self) -> list[BlockNames]:
        name = feature_name(self.column)
        features = [f"{name}[{i}]" for i in range(len(self.means))]
        return [BlockNames(f"{name}:vector", "vector", features)]

    def transform(self, table: pd.DataFrame) -> list[Any]:
        values = read_vectors(table[self.column], self.column, len(self.means))
        return [np.where(np.isnan(values), self.means, values)]


READERS: dict[str, type[Reader]] = {
    "text": TextReader,
    "category": CategoryReader,
    "number": NumberReader,
    "date": DateReader,
    "vector": VectorReader,
}


def _means(values: np.ndarray) -> np.ndarray:
    """As `np.nanmean` without the outliers, and with 0 for an empty column."""
    values = without_outliers(values)
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.maximum(n_known, 1)


def _date_features(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    angles = [2 * np.pi * days / _DAYS_IN[cycle] for cycle in cycles]
    phases = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    return np.column_stack([days / _DAYS_IN["year"], *phases])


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


class TextStep(NamedTuple):
    """A step that takes a list of texts, and where its output stands in the whole."""

    name: str
    step: Any
    outputs: slice


def text_steps(vectorizer: Any) -> list[TextStep]:
    """Return a text vectorizer itself, or those in a ColumnTransformer."""
    if reads_texts(vectorizer):
        return [TextStep(TEXT_COLUMN, vectorizer, slice(None))]
    if len(getattr(vectorizer, "steps", [])) == 1:
        return text_steps(vectorizer.steps[0][1])
    return [
        TextStep(name, step, vectorizer.output_indices_[name])
        for name, step, _ in getattr(vectorizer, "transformers_", [])
        if reads_texts(step)
    ]


def phrase_matrix(vectorizer: Any, phrases: Sequence[str], n_columns: int) -> Any:
    """Return the CSR output for rows with these texts, with zeros in other columns."""
    matrix, texts = sparse.csr_matrix((len(phrases), n_columns)), np.array(phrases, "O")
    for _, step, outputs in text_steps(vectorizer):
        own = sparse.coo_matrix(apply_vectorizer(step, texts))
        cells = own.row, own.col + (outputs.start or 0)
        matrix += sparse.csr_matrix((own.data, cells), matrix.shape)
    return matrix


def is_dropped(step: Any) -> bool:
    """Tell whether this is what `first_steps` gives for a column that none reads."""
    return isinstance(step, str) and step == "drop"


def first_steps(transformer: Any, names: list[Any]) -> dict[Any, tuple[Any, int]]:
    """Map each column to the step that first reads it, and its position there."""
    found = {name: (step, i) for name, step, i in _walk(transformer, names)}
    return {name: found.get(name, ("drop", 0)) for name in names}


def _walk(transformer: Any, names: list[Any]) -> Iterator[tuple[Any, Any, int]]:
    if hasattr(transformer, "steps"):
        yield from _walk(transformer.steps[0][1], names)
    elif hasattr(transformer, "transformers_"):
        fitted = pd.Index(getattr(transformer, "feature_names_in_", names))
        positions = pd.Series(range(len(fitted)), index=fitted)
        # In reverse, so that the first of two steps with one column has the last word.
        for _, step, key in reversed(transformer.transformers_):
            probe = (
                key.start or key.stop if isinstance(key, slice) else np.ravel(key)[:1]
            )
            by_name = any(isinstance(item, str) for item in np.ravel(probe))
            chosen = np.ravel((positions.loc if by_name else positions.iloc)[key])
            labels = fitted if isinstance(names[0], str) else pd.Index(names)
            yield from _walk(step, labels[chosen].tolist())
    else:
        yield from ((name, transformer, i) for i, name in enumerate(names))
