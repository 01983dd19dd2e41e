"""The first stage of reading: from a Table to one matrix of unscaled, named columns.

There is a reader for each of three cases: the rows are a matrix of numbers already,
skhet reads each column by its kind, or the user has given a vectorizer.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhet._exceptions import InputError
from skhet._records import saved_as
from skhet.columns._base import ColumnKind, Content
from skhet.columns._category import Category
from skhet.columns._image import Image
from skhet.columns._kinds import (
    IGNORED,
    KindNames,
    TypicalRows,
    dummy_columns,
    infer_kinds,
    kind_named,
    typical_rows,
    warn_of_lost_columns,
)
from skhet.columns._number import Number, read_numbers
from skhet.columns._text import Text
from skhet.data._rows import Matrix, Rows, check_texts, frame_columns
from skhet.data._spelling import did_you_mean
from skhet.data._table import TEXT_COLUMN, ColumnName, Form, Table, has_numeric_dtype
from skhet.reading._picture_columns import plain_kind
from skhet.reading._steps import (
    StepLabels,
    Transformer,
    first_steps,
    fit_vectorizer,
    output_names,
    reads_texts,
    text_steps,
    weighs_its_columns,
)

_KEYS = "names", "n_columns", "typical_rows"


class Span(NamedTuple):
    """Some columns of a reader's matrix that hold one kind of content."""

    name: str
    content: Content
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """A fitted conversion of a Table's cells to a matrix."""

    names: np.ndarray | None  # of the columns that `fit` saw, if they had any
    n_columns: int | None  # None for plain texts
    typical_rows: TypicalRows | None  # None for plain texts and sparse matrices

    @property
    def columns(self) -> list[ColumnName]:
        """The columns that `fit` saw."""
        if self.names is not None:
            return self.names.tolist()
        if self.n_columns is None:
            return [TEXT_COLUMN]
        return list(range(self.n_columns))

    @property
    @abstractmethod
    def column_kinds(self) -> KindNames:
        """The value of an estimator's `column_kinds_`."""

    @property
    def kinds_in_use(self) -> KindNames:
        """The kind of each column that may have added blocks, such as an embedding."""
        return {c: kind for c, kind in self.column_kinds.items() if kind != IGNORED}

    @property
    def text_columns(self) -> list[ColumnName]:
        """The columns that hold texts, and are read."""
        return [c for c, kind in self.kinds_in_use.items() if kind == Text.name]

    @property
    @abstractmethod
    def vectorizer(self) -> Transformer:
        """The value of an estimator's `vectorizer_`."""

    @property
    @abstractmethod
    def feature_names(self) -> np.ndarray | None:
        """The names of the matrix's columns, if they have any."""

    @abstractmethod
    def align(self, table: Table) -> Table:
        """Return the columns of `fit`, which are found by name if both have names."""

    @abstractmethod
    def read(self, table: Table) -> Matrix:
        """Return the matrix of an aligned table."""

    def read_phrases(self, phrases: Sequence[str], table: Table) -> Matrix | None:
        """Return the matrix of rows that have a phrase as each of their texts.

        Only its words and embeddings mean anything. `table` holds rows of `fit`.
        """
        return None

    def spans(self, sample: Matrix) -> list[Span]:
        """Say what the matrix's columns hold, given a sample of its rows."""
        return [Span("numbers", Content.NUMBERS, np.arange(sample.shape[1]))]

    def _has_all_columns(self, given: np.ndarray | None) -> bool:
        if self.names is None or given is None:
            return False
        return set(self.names) <= set(given)


@saved_as("matrix reader", *_KEYS)
@dataclass(frozen=True, eq=False)
class MatrixReader(Reader):
    """Takes numbers as they are. A gap in a later row gets its column's median."""

    @classmethod
    def fit(cls, table: Table) -> tuple[Self, Matrix]:
        matrix = table.matrix()
        typical = None
        if not sparse.issparse(matrix):
            typical = typical_rows(pd.DataFrame(matrix, copy=False), {})
        return cls(table.feature_names, matrix.shape[1], typical), matrix

    @property
    def column_kinds(self) -> KindNames:
        return dict.fromkeys(self.columns, Number.name)

    @property
    def kinds_in_use(self) -> KindNames:
        return {}

    @property
    def vectorizer(self) -> None:
        return None

    @property
    def feature_names(self) -> np.ndarray | None:
        return self.names

    def align(self, table: Table) -> Table:
        if self.names is None or table.form not in (Form.FRAME, Form.RECORDS):
            return table
        table = table.keeping(self.columns)
        if table.columns == self.columns:
            return table
        if not self._has_all_columns(table.feature_names):
            return table
        # In their given order: scikit-learn demands an error for reordered numbers.
        wanted = set(self.columns)
        return table.holding(table.cells[[c for c in table.columns if c in wanted]])

    def read(self, table: Table) -> Matrix:
        if table.has_columns and table.n_columns != self.n_columns:
            raise ValueError(
                f"{table.name} has {table.n_columns} columns, but fit saw "
                f"{self.n_columns}."
            )
        if self.typical_rows is None or table.form is Form.SPARSE:
            return table.matrix()
        medians = np.median(self.typical_rows, axis=0)
        if (
            table.form is Form.FRAME
            and not has_numeric_dtype(table.cells, "biufc").all()
        ):
            # Cells such as "1,200" and "tbd", in a table of which `fit` saw numbers.
            matrix = read_numbers(table.cells, {}, medians)
        else:
            matrix = table.matrix(allow_gaps=True)
        gaps = np.isnan(matrix)
        if not gaps.any():
            return matrix
        return np.where(gaps, medians.astype(matrix.dtype), matrix)


@saved_as("kinds reader", *_KEYS, "kind_names", "kinds")
@dataclass(frozen=True, eq=False)
class KindsReader(Reader):
    """Reads each column by its kind. The matrix is sparse if it holds words.

    It is also what `vectorizer_` gives, and so has a fitted transformer's methods.
    """

    kind_names: list[str]  # of each column
    kinds: list[ColumnKind]

    @classmethod
    def fit(
        cls, table: Table, stated: KindNames, public_texts: Sequence[str] = ()
    ) -> tuple[Self, Matrix]:
        """Infer the kinds that are not `stated`, and fit each."""
        _check_has_rows(table)
        absent = [column for column in stated if column not in table.columns]
        if absent:
            raise ValueError(
                f"column_kinds names columns that {table.name} lacks: {absent}."
                + did_you_mean(absent, table.columns)
            )
        if table.has_columns:
            names = infer_kinds(table.cells, stated)
            warn_of_lost_columns(table.cells.drop(columns=list(stated)), names)
        else:
            names = {table.cells.columns[0]: Text.name} | stated
        if set(names.values()) <= {IGNORED}:
            raise nothing_to_learn(table)
        kinds = []
        matrices = []
        for kind, columns in _group_columns(table, names):
            fitted, parts = kind.fit(table, columns, public_texts)
            kinds.append(fitted)
            matrices += parts
        reader = cls(
            table.feature_names,
            table.n_columns if table.has_columns else None,
            typical_rows(table.cells, names) if table.has_columns else None,
            list(names.values()),
            kinds,
        )
        return reader, reader._joined(matrices, len(table))

    @property
    def column_kinds(self) -> KindNames:
        return dict(zip(self.columns, self.kind_names, strict=True))

    @property
    def vectorizer(self) -> Self:
        return self

    @property
    def feature_names(self) -> np.ndarray:
        outputs = [output for kind in self.kinds for output in kind.outputs()]
        names = [name for output in outputs for name in output.feature_names]
        return np.array(names, dtype=object)

    def align(self, table: Table) -> Table:
        _check_has_rows(table)
        columns = self.columns
        table = table.keeping(columns)
        if table.columns == columns:
            return table
        may_be_plain = self.kind_names in ([Text.name], [Image.name])
        is_one_cell = may_be_plain and table.n_columns == 1
        is_by_name = isinstance(columns[0], str) and table.feature_names is not None
        if is_by_name and not is_one_cell:
            self._check_no_column_is_absent(table)
            return table.holding(table.cells.reindex(columns=columns))
        if table.cells.shape[1] != len(columns):
            holds = (
                f"has {table.n_columns} columns" if table.has_columns else "holds texts"
            )
            raise ValueError(
                f"{table.name} {holds}, but fit saw {len(columns)} column(s): "
                f"{columns[:10]}."
            )
        return table.named(columns)

    def read(self, table: Table) -> Matrix:
        parts = [part for kind in self.kinds for part in kind.transform(table)]
        return self._joined(parts, len(table))

    def read_phrases(self, phrases: Sequence[str], table: Table) -> Matrix | None:
        by_kind = [kind.read_phrases(phrases) for kind in self.kinds]
        if all(parts is None for parts in by_kind):
            return None
        matrices = []
        for kind, parts in zip(self.kinds, by_kind, strict=True):
            if parts is None:
                width = sum(len(output.feature_names) for output in kind.outputs())
                parts = [sparse.csr_matrix((len(phrases), width))]
            matrices += parts
        return self._joined(matrices, len(phrases))

    def spans(self, sample: Matrix) -> list[Span]:
        return self._spans

    @property
    def column_kinds_(self) -> KindNames:
        return self.column_kinds

    def transform(self, X: Rows) -> Matrix:
        """Return the matrix of `X`. Unseen words and categories count as absent."""
        return self.read(self.align(Table.of(X)))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return names that are the same in any data set that has the same thing.

        They are a word itself, "chars:" and an n-gram, a numeric column's name,
        "column=category", "column:missing", and "column:time" and the like for a date.
        """
        return self.feature_names

    @cached_property
    def _spans(self) -> list[Span]:
        spans = []
        start = 0
        for kind in self.kinds:
            for name, content, feature_names in kind.outputs():
                stop = start + len(feature_names)
                if feature_names:
                    spans.append(Span(name, content, np.arange(start, stop)))
                start = stop
        return spans

    def _joined(self, matrices: list[Matrix], n_rows: int) -> Matrix:
        if any(span.content is Content.WORDS for span in self._spans):
            return sparse.hstack([sparse.csr_matrix(m) for m in matrices], format="csr")
        dense = [m.toarray() if sparse.issparse(m) else m for m in matrices]
        return np.hstack([np.empty((n_rows, 0)), *dense])

    def _check_no_column_is_absent(self, table: Table) -> None:
        unseen = [name for name in table.columns if name not in self.column_kinds]
        # A struct that is empty in all these rows has no fields.
        structs = tuple(f"{name}." for name in unseen)
        absent = [
            name
            for name in self.kinds_in_use
            if name not in table.cells and not str(name).startswith(structs)
        ]
        if absent:
            raise ValueError(
                f"{table.name} lacks columns that fit saw: {absent[:10]}."
                + did_you_mean(unseen, absent)
            )


def _group_columns(
    table: Table, names: KindNames
) -> list[tuple[type[ColumnKind], list[ColumnName]]]:
    """Return each kind to fit, with its columns. Those that read several come first."""
    # Among the numbers, dummies stay side by side and are weighed as one block.
    read_as = names | dict.fromkeys(dummy_columns(table.cells, names), Number.name)
    together: dict[type[ColumnKind], list[ColumnName]] = {}
    alone = []
    for column, name in read_as.items():
        if name == IGNORED:
            continue
        kind = kind_named(name)
        if kind.reads_together:
            together.setdefault(kind, []).append(column)
        else:
            alone.append((kind, [column]))
    return [*together.items(), *alone]


@saved_as("vectorizer reader", *_KEYS, "fitted", "kind_names")
@dataclass(frozen=True, eq=False)
class VectorizerReader(Reader):
    """Reads the rows with the user's own vectorizer."""

    fitted: Transformer
    kind_names: list[str]  # of each column; "ignored" if the vectorizer leaves it out

    @classmethod
    def fit(
        cls, table: Table, vectorizer: Transformer, labels: StepLabels | None = None
    ) -> tuple[Self, Matrix]:
        """Fit a clone of `vectorizer`."""
        check_vectorizer_input(vectorizer, table)
        fitted, output = fit_vectorizer(vectorizer, table.given, labels)
        matrix = Table.of(output, table.name).unflattened().matrix()
        if table.form is Form.TEXTS:
            kind = Text.name if reads_texts(fitted) else plain_kind(table)
            return cls(None, None, None, fitted, [kind]), matrix
        if not table.has_columns:
            return cls(None, None, None, fitted, []), matrix
        if table.form is Form.SPARSE:
            return cls(None, table.n_columns, None, fitted, []), matrix
        names = _kinds_beside(fitted, table.cells)
        reader = cls(
            table.feature_names,
            table.n_columns,
            typical_rows_as_written(table.cells),
            fitted,
            list(names.values()),
        )
        return reader, matrix

    @property
    def column_kinds(self) -> KindNames:
        return {}

    @property
    def kinds_in_use(self) -> KindNames:
        pairs = zip(self.columns, self.kind_names, strict=False)
        return {column: kind for column, kind in pairs if kind != IGNORED}

    @property
    def vectorizer(self) -> Transformer:
        return self.fitted

    @property
    def feature_names(self) -> np.ndarray | None:
        return output_names(self.fitted)

    def align(self, table: Table) -> Table:
        given = frame_columns(table.given)
        if given is not None and self._has_all_columns(given):
            if given.tolist() != self.columns:
                table = table.select(self.columns)
            return table.unflattened()
        is_by_position = table.form in (Form.ARRAY, Form.FRAME) and (
            given is None or self.names is None
        )
        if not is_by_position or table.given.shape[1:] != (self.n_columns,):
            return table.unflattened()
        table = replace(table, renamed=self.columns)
        if self.names is None:
            return table
        # The vectorizer may choose its columns by name.
        return replace(table, given=table.cells, form=Form.FRAME)

    def read(self, table: Table) -> Matrix:
        check_vectorizer_input(self.fitted, table)
        return self._transform(table.given, table.name)

    def read_phrases(self, phrases: Sequence[str], table: Table) -> Matrix | None:
        if not self.text_columns:
            return None
        # The other cells are those of a real row, which the vectorizer surely takes.
        first = table.take(slice(1))
        texts = [*phrases, ""]
        cells = np.repeat(first.cells.to_numpy(dtype=object), len(texts), axis=0)
        for column in self.text_columns:
            cells[:, self.columns.index(column)] = texts
        rows = Table.of(first.with_cells(cells)).given
        matrix = sparse.csr_matrix(self._transform(rows, table.name))
        # What those cells add is taken off, as the row with blank texts shows it.
        of_other_cells = matrix[-1].toarray()
        for step in text_steps(self.fitted):
            of_other_cells[:, step.outputs] = 0
        return matrix[:-1] - sparse.csr_matrix(of_other_cells)[[0] * len(phrases)]

    def spans(self, sample: Matrix) -> list[Span]:
        positions = np.arange(sample.shape[1])
        gives_words = self.n_columns is None and sparse.issparse(sample)
        if gives_words and weighs_its_columns(self.fitted):
            return [Span(TEXT_COLUMN, Content.WORDS, positions)]
        is_left = np.ones(len(positions), dtype=bool)
        spans = []
        for name, outputs in text_steps(self.fitted):
            values = sample[:, outputs]
            # Hashed words have signs, but are mostly zeros. LSA is neither.
            is_mostly_zero = 2 * (values != 0).sum() < np.prod(values.shape)
            is_bag = values.min() >= 0 or is_mostly_zero
            content = Content.WORDS if is_bag else Content.EMBEDDING
            spans.append(Span(name, content, positions[outputs]))
            is_left[outputs] = False
        if is_left.any():
            spans.append(Span("numbers", Content.NUMBERS, positions[is_left]))
        return spans

    def _transform(self, rows: Rows, name: str) -> Matrix:
        return Table.of(self.fitted.transform(rows), name).unflattened().matrix()


def _kinds_beside(vectorizer: Transformer, cells: pd.DataFrame) -> KindNames:
    """Return the columns' kinds as far as the vectorizer shows them, or else inferred.

    What the vectorizer leaves out, an encoder must not bring back in.
    """
    shown = {}
    for column, first in first_steps(vectorizer, cells.columns.tolist()).items():
        if reads_texts(first.step):
            shown[column] = Text.name
        elif first.drops:
            shown[column] = IGNORED
        elif hasattr(first.step, "categories_"):
            shown[column] = Category.name
    return infer_kinds(cells, shown)


def typical_rows_as_written(cells: pd.DataFrame) -> TypicalRows:
    """Return `typical_rows` with strings unparsed, as a user's vectorizer expects."""
    others = cells.iloc[:, ~has_numeric_dtype(cells, "biuf")]
    kinds = infer_kinds(others, {})
    for column, kind in kinds.items():
        has_values = kind != IGNORED and not kind_named(kind).has_pieces
        if kind == Image.name:
            kinds[column] = IGNORED  # the vectorizer may not take a blank in its place
        elif has_values and any(isinstance(cell, str) for cell in others[column]):
            kinds[column] = Category.name
    return typical_rows(cells, kinds)


def check_vectorizer_input(vectorizer: Transformer, table: Table) -> None:
    """Refuse rows that `vectorizer` would misread."""
    _check_has_rows(table)
    rows = table.given
    # A text vectorizer would silently read a frame's column names as its documents.
    if reads_texts(vectorizer) and len(rows.shape) == 2:
        raise ValueError(
            f"The vectorizer reads a list of texts, but {table.name} is a table "
            f"of shape {rows.shape}. Pass the column of texts, use a "
            "ColumnTransformer, or give this data set a vectorizer that suits it."
        )
    for _, step, column in getattr(vectorizer, "transformers", []):
        is_present = isinstance(column, str) and column in getattr(rows, "columns", [])
        if is_present and reads_texts(step):
            check_texts(np.asarray(rows[column]), f"{table.name}'s column {column!r}")


def _check_has_rows(table: Table) -> None:
    if len(table) == 0:
        raise ValueError(f"{table.name} has no rows, and at least one is required.")


def nothing_to_learn(table: Table) -> InputError:
    """Return the error for rows that give no feature."""
    if table.has_columns:
        return InputError(
            f"There is nothing to learn from in these {len(table)} sample(s): every "
            "column is empty, constant or an identifier, or has no value in two rows."
        )
    return InputError(
        "There is nothing to learn from: every text is empty, or shares no word with "
        "another. Add more rows.",
        in_python="Or pass an encoder.",
    )
