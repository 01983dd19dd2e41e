"""Vectorizers: the default one for texts and tables, and the steps of a user's own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from skhet._validation import check_option
from skhet.data._rows import (
    Matrix,
    apply_vectorizer,
    is_frame,
    is_texts,
    plain_frame,
    reads_texts,
)
from skhet.data._spelling import did_you_mean, told_apart_by_case, usual_spellings
from skhet.preparation._cells import (
    DAYS_A_YEAR,
    DateFormat,
    as_numbers,
    category_key,
    distinct_cells,
    fit_dates,
    number_format,
    read_categories,
    read_days,
    read_texts,
    read_values,
    read_vectors,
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

KINDS = ("text", "category", "number", "boolean", "date", "vector", "ignored")
_DIGEST_DIGITS = 6
_DAYS_IN = {"day": 1.0, "week": 7.0, "year": DAYS_A_YEAR}
# The categories that `pandas.read_csv` turns into gaps.
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "null", "NULL")


def feature_name(column: Any) -> str:
    """Name a column that has only a position as scikit-learn does."""
    return column if isinstance(column, str) else f"x{column}"


# A reader turns one kind of column into matrices, by `fit_transform` and `transform`.
# `names` gives the names of their columns, by the kind of block. Its fields are its
# saved state, and those that older files lack default to how those read the cells.


@dataclass
class TextReader:
    """The tf-idf of a column's words and character n-grams."""

    column: Any
    vocabularies: Sequence[Vocabulary] = ()

    def fit_transform(self, table: pd.DataFrame) -> list[Matrix]:
        self.vocabularies, matrices = fit_vocabularies(read_texts(table[self.column]))
        return matrices

    def transform(self, table: pd.DataFrame) -> list[Matrix]:
        return vectorize_texts(read_texts(table[self.column]), self.vocabularies)

    def names(self) -> dict[str, list[str]]:
        return {"words": [name for own in self.vocabularies for name in own.names()]}


@dataclass
class CategoryReader:
    """One-hot columns. A category of a single row is known only by a short digest."""

    column: Any
    boolean: bool = False
    categories: Sequence[str] = ()
    gap: str | None = None  # the category that a gap stands for, such as "None"

    def fit_transform(self, table: pd.DataFrame) -> list[Matrix]:
        codes, names = read_categories(table[self.column], self.boolean)
        counts = Counter(np.array(names, dtype=object)[codes[codes >= 0]])
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[category_key(name)] += count
        usual = {category_key(name): name for name in usual_spellings(counts)}
        found = {
            usual[key] if total > 1 or self.boolean else digest(key, _DIGEST_DIGITS)
            for key, total in totals.items()
        }
        # In a column of "AA", "Aa" and "aa", the spelling is all that differs.
        distinct = counts if len(usual) == 1 else told_apart_by_case(counts)
        found.update(name for name in distinct if counts[name] > 1)
        self.categories = sorted(found, key=lambda name: (category_key(name), name))
        if codes.min() >= 0:
            self.gap = next((name for name in _READ_AS_GAPS if name in found), None)
        return [self._one_hot(codes, names)]

    def transform(self, table: pd.DataFrame) -> list[Matrix]:
        return [self._one_hot(*read_categories(table[self.column], self.boolean))]

    def names(self) -> dict[str, list[str]]:
        column = feature_name(self.column)
        return {"category": [f"{column}={name}" for name in self.categories]}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        keys = {category_key(name): i for i, name in enumerate(self.categories)}
        # A CSV file turns the code "1.50" into 1.5.
        return {key.rstrip("0"): i for key, i in keys.items() if "." in key} | keys

    def _one_hot(self, codes: np.ndarray, names: list[str]) -> sparse.csr_matrix:
        exact: dict[Any, int] = {name: i for i, name in enumerate(self.categories)}

        def find(name: str) -> int:
            key = category_key(name)
            by_digest = exact.get(digest(key, _DIGEST_DIGITS), -1)
            return exact.get(name, self._by_key.get(key, by_digest))

        columns = np.array([*map(find, names), exact.get(self.gap, -1)])[codes]
        ends = np.append(0, np.cumsum(columns >= 0))
        cells = np.ones(ends[-1]), columns[columns >= 0], ends
        return sparse.csr_matrix(cells, (len(codes), len(self.categories)))


@dataclass
class NumberReader:
    """All the numeric columns: their values, and which of them were gaps."""

    columns: list[Any]
    means: Any = None
    has_gaps: Any = None
    units: list[tuple[Any, str]] = field(default_factory=list)  # as in "3kg"
    decimal_commas: Sequence[Any] = ()  # the columns that write a half as "0,5"
    decimal_points: Sequence[Any] | None = None  # as "0.5"; None is all the others

    def fit_transform(self, table: pd.DataFrame) -> list[Matrix]:
        table, marks = table[self.columns], {}
        for name in table.columns[~has_numeric_dtype(table)].tolist():
            unit, marks[name] = number_format(distinct_cells(table[name])[1])
            if unit:
                self.units.append((name, unit))
        self.decimal_commas = [name for name in marks if marks[name] == ","]
        self.decimal_points = [name for name in marks if marks[name] == "."]
        values = self.numbers(table)
        self.means, self.has_gaps = _means(values), np.isnan(values).any(axis=0)
        return self._impute(values)

    def transform(self, table: pd.DataFrame) -> list[Matrix]:
        return self._impute(self.numbers(table[self.columns]))

    def names(self) -> dict[str, list[str]]:
        names = [feature_name(column) for column in self.columns]
        gaps = [f"{names[i]}:missing" for i in np.flatnonzero(self.has_gaps)]
        return {"numbers": names, "missing": gaps}

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """Return the values of a table of just these columns, with NaN for a gap."""
        values, is_numeric = np.empty(table.shape), has_numeric_dtype(table, "biuf")
        numeric = table if is_numeric.all() else table.iloc[:, is_numeric]
        values[:, is_numeric] = numeric.to_numpy(float, na_value=np.nan)
        points = self.columns if self.decimal_points is None else self.decimal_points
        marks = dict.fromkeys(points, ".") | dict.fromkeys(self.decimal_commas, ",")
        for i in np.flatnonzero(~is_numeric):
            name, typical = self.columns[i], 0 if self.means is None else self.means[i]
            unit, mark = dict(self.units).get(name, ""), marks.get(name)
            convert = partial(as_numbers, unit=unit, decimal=mark, typical=typical)
            values[:, i] = read_values(table[name], convert, "numbers")
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise ValueError(
                f"Column {self.columns[infinite.argmax()]!r} contains infinity. "
                "Replace it with a number, or with NaN for a gap."
            )
        return values

    def _impute(self, values: np.ndarray) -> list[Matrix]:
        return [_filled(values, self.means), np.isnan(values[:, self.has_gaps]) * 1.0]


@dataclass
class DateReader:
    """The time in years, and its phase in each cycle that the dates go round."""

    column: Any
    cycles: Sequence[str] = ()
    means: Any = None
    day_first: dict[str, bool] | bool = False  # one value holds for every separator
    zone: str | None = "UTC"
    first_year: int | None = None

    def fit_transform(self, table: pd.DataFrame) -> list[Matrix]:
        form, days = fit_dates(table[self.column])
        self.day_first, self.zone, self.first_year = form
        known = days[~np.isnan(without_outliers(days[:, None])[:, 0])]
        # Dates with no time of day, or all on a Monday, differ by no more than the
        # hour by which summer time moves them.
        self.cycles = [
            cycle
            for cycle, period in _DAYS_IN.items()
            if known.size
            and np.ptp(known) >= 0.75 * period
            and np.abs(np.exp(2j * np.pi * known / period).mean()) < 0.98
        ]
        self.means = _means(features := self._features(days))
        return [_filled(features, self.means)]

    def transform(self, table: pd.DataFrame) -> list[Matrix]:
        orders = self.day_first
        orders = orders if isinstance(orders, dict) else dict.fromkeys("-/.", orders)
        form = DateFormat(orders, self.zone, self.first_year)
        days = read_days(table[self.column], form)
        return [_filled(self._features(days), self.means)]

    def names(self) -> dict[str, list[str]]:
        column = feature_name(self.column)
        phases = [f"{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        return {"date": [f"{column}:{name}" for name in ["time", *phases]]}

    def _features(self, days: np.ndarray) -> np.ndarray:
        angles = [2 * np.pi * days / _DAYS_IN[cycle] for cycle in self.cycles]
        phases = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([days / DAYS_A_YEAR, *phases])


@dataclass
class VectorReader:
    """A column with a list of numbers in each cell, such as an embedding."""

    column: Any
    means: Any = None

    def fit_transform(self, table: pd.DataFrame) -> list[Matrix]:
        self.means = _means(values := read_vectors(table[self.column]))
        return [_filled(values, self.means)]

    def transform(self, table: pd.DataFrame) -> list[Matrix]:
        return [_filled(read_vectors(table[self.column], len(self.means)), self.means)]

    def names(self) -> dict[str, list[str]]:
        column = feature_name(self.column)
        return {"vector": [f"{column}[{i}]" for i in range(len(self.means))]}


Reader = TextReader | CategoryReader | NumberReader | DateReader | VectorReader
_READERS: dict[str, Any] = {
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


def _filled(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), means, values)


class DefaultVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts, or a table of mixed columns with gaps, into blocks of one matrix.

    The matrix is CSR if a column is read as text, and dense otherwise.

    Attributes
    ----------
    column_kinds_ : dict
        One of `KINDS` for each column's name, or position if it has none: that in
        `column_kinds`, or else an inferred one. A list of texts is the column "text".
    blocks_ : list of (name, kind, slice)
        The blocks of the matrix, none of which is empty. The kinds are "words"
        (tf-idf), "category" (one-hot), "numbers", "date" and "vector" (in their own
        units, with the mean in a gap) and "missing" (indicators of gaps in numbers).
    """

    def __init__(self, column_kinds: Mapping[Any, str] | None = None) -> None:
        self.column_kinds = column_kinds

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the kind of each column, and learn its terms, categories or mean."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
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
        # Among the numbers, dummies stay side by side and are weighed as one block.
        read_as = kinds | dict.fromkeys(dummy_columns(table, kinds), "number")
        numbers = [column for column, kind in read_as.items() if kind == "number"]
        readers: list[Reader] = [NumberReader(numbers)] if numbers else []
        for column, kind in read_as.items():
            if kind == "boolean":
                readers.append(CategoryReader(column, boolean=True))
            elif kind not in ("number", "ignored"):
                readers.append(_READERS[kind](column))
        matrices = [own for reader in readers for own in reader.fit_transform(table)]
        if not any(matrix.shape[1] for matrix in matrices):
            raise ValueError(
                f"There is nothing to learn from in these {len(table)} sample(s): "
                "every column is empty, constant or an identifier."
                if is_table(X)
                else "There is nothing to learn from: every text is empty."
            )
        return self._set_fitted(kinds, readers)._join(matrices)

    def transform(self, X: Any) -> Matrix:
        """Return the matrix of `X`. Unseen words and categories count as absent."""
        if is_texts(X) and list(self.column_kinds_.values()) == ["text"]:
            return self.from_texts(read_texts(X))
        table = self.table(X)
        return self._join([own for r in self._readers for own in r.transform(table)])

    def from_texts(self, phrases: Sequence[str]) -> Matrix:
        """Return a matrix with `phrases` in every text column, and zeros elsewhere."""
        matrices = []
        for reader in self._readers:
            if isinstance(reader, TextReader):
                matrices += vectorize_texts(phrases, reader.vocabularies)
            else:
                width = sum(map(len, reader.names().values()))
                matrices.append(sparse.csr_matrix((len(phrases), width)))
        return self._join(matrices)

    def table(self, X: Any) -> pd.DataFrame:
        """Return the columns of `fit` from `X`: by name if both have names."""
        columns = list(self.column_kinds_)
        table = _nonempty_table(X, columns)
        if (given := table.columns.tolist()) == columns:
            return table
        has_names = all(isinstance(name, str) for name in [columns[0], *given[:1]])
        is_one_text_column = len(given) == len(columns) == 1 and self.has_text
        if has_names and is_table(X) and not is_one_text_column:
            unseen = [name for name in given if name not in self.column_kinds_]
            # A struct that is empty in all these rows has no fields.
            structs = tuple(f"{name}." for name in unseen)
            if absent := [
                name
                for name, kind in self.column_kinds_.items()
                if not (kind == "ignored" or name in table or name.startswith(structs))
            ]:
                raise ValueError(
                    f"X lacks columns that fit saw: {absent[:10]}."
                    + did_you_mean(unseen, absent)
                )
            return table.reindex(columns=columns)
        if len(given) != len(columns):
            found = f"has {len(given)} columns" if is_table(X) else "holds texts"
            raise ValueError(
                f"X {found}, but fit saw {len(columns)} column(s): {columns[:10]}."
            )
        return table.set_axis(columns, axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names that are the same in any data set that has the same thing.

        They are a word itself, "chars:" and an n-gram, a numeric column's name,
        "column=category", "column:missing", and "column:time" and the like for a date.
        """
        blocks = [names for r in self._readers for names in r.names().values()]
        return np.array([name for names in blocks for name in names], dtype=object)

    def to_state(self) -> dict[str, Any]:
        """Return all that was learnt, in containers and arrays."""
        keys, readers = {cls: key for key, cls in _READERS.items()}, []
        for reader in self._readers:
            state = {own.name: getattr(reader, own.name) for own in fields(reader)}
            if isinstance(reader, TextReader):
                state["vocabularies"] = [v.to_state() for v in reader.vocabularies]
            readers.append((keys[type(reader)], state))
        columns, kinds = list(self.column_kinds_), list(self.column_kinds_.values())
        return {"columns": columns, "kinds": kinds, "readers": readers}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`."""
        readers = [_READERS[key](**saved) for key, saved in state["readers"]]
        for reader in readers:
            if isinstance(reader, TextReader):
                reader.vocabularies = [*map(Vocabulary.from_state, reader.vocabularies)]
        kinds = dict(zip(state["columns"], state["kinds"], strict=True))
        return cls()._set_fitted(kinds, readers)

    @property
    def has_text(self) -> bool:
        return "text" in self.column_kinds_.values()

    def _set_fitted(self, kinds: dict[Any, str], readers: list[Reader]) -> Self:
        self.column_kinds_, self._readers, stop = kinds, readers, 0
        self.blocks_: list[tuple[str, str, slice]] = []
        for reader in readers:
            for kind, names in reader.names().items():
                start, stop = stop, stop + len(names)
                name = f"{getattr(reader, 'column', 'all')}:{kind}"
                if names:
                    self.blocks_.append((name, kind, slice(start, stop)))
        return self

    def _join(self, matrices: list[Matrix]) -> Matrix:
        if self.has_text:
            return sparse.hstack([sparse.csr_matrix(m) for m in matrices], format="csr")
        return np.hstack([m.toarray() if sparse.issparse(m) else m for m in matrices])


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


def choose_vectorizer(given: Any, rows: Any, column_kinds: Any = None) -> Any:
    """Return the user's vectorizer, the default one, or None for plain numbers."""
    if not isinstance(column_kinds, Mapping | None):
        raise TypeError(
            "column_kinds must be None or a dict such as {'postcode': 'category'}; "
            f"got {column_kinds!r}."
        )
    if not column_kinds:
        is_needed = given is None and needs_vectorizer(rows)
        return DefaultVectorizer() if is_needed else given
    for column, kind in column_kinds.items():
        check_option(kind, f"column_kinds[{column!r}]", KINDS)
    if given is not None or sparse.issparse(rows):
        raise ValueError(
            "column_kinds applies to a table that skhet reads by itself, and not to a "
            "sparse matrix or beside a vectorizer. Leave it out."
        )
    return DefaultVectorizer(dict(column_kinds))


def text_columns(rows: Any, vectorizer: Any) -> dict[int, Any]:
    """Return the name of each column of texts, by its position."""
    if vectorizer is None or sparse.issparse(rows):
        return {}
    if not is_table(rows):
        return {0: TEXT_COLUMN}
    if isinstance(vectorizer, DefaultVectorizer):
        kinds = vectorizer.column_kinds_
    else:
        table = as_table(rows)
        # What the vectorizer leaves out, the encoder must not bring back in.
        given = {
            name: "text" if reads_texts(step) else "ignored"
            for name, (step, _) in first_steps(vectorizer, list(table)).items()
            if reads_texts(step) or is_dropped(step) or hasattr(step, "categories_")
        }
        kinds = infer_kinds(table, given)
    return {i: name for i, name in enumerate(kinds) if kinds[name] == "text"}


def text_steps(vectorizer: Any) -> list[tuple[str, Any, slice]]:
    """Return the name, the step and the output columns of a user's text vectorizers."""
    if reads_texts(vectorizer):
        return [(TEXT_COLUMN, vectorizer, slice(None))]
    if len(getattr(vectorizer, "steps", [])) == 1:
        return text_steps(vectorizer.steps[0][1])
    return [
        (name, step, vectorizer.output_indices_[name])
        for name, step, _ in getattr(vectorizer, "transformers_", [])
        if reads_texts(step)
    ]


def phrase_matrix(vectorizer: Any, phrases: Sequence[str], n_columns: int) -> Matrix:
    """Return the output for rows with these texts, with zeros in other columns."""
    if isinstance(vectorizer, DefaultVectorizer):
        return vectorizer.from_texts(phrases)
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
