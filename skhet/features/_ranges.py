"""The augmenter's columns: a reader's, with a mixed table's numbers from 0 to 1.

A price would otherwise drown the words beside it, in the RBM and in whatever classifier
follows. A table of numbers alone keeps its units, gaps or not.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skhet._records import saved_as
from skhet.columns._base import Content
from skhet.columns._cells import without_outliers
from skhet.columns._kinds import KindNames
from skhet.columns._number import Number
from skhet.data._rows import Matrix, Rows
from skhet.data._table import Table
from skhet.reading._features import as_dense
from skhet.reading._readers import KindsReader, Reader
from skhet.reading._steps import Transformer

# Blocks of these contents lie between 0 and 1 as they come.
_BOUNDED = (Content.WORDS, Content.CATEGORIES)


@saved_as("ranged reader", "reader", "positions", "lows", "widths")
@dataclass(frozen=True, eq=False)
class RangedReader:
    """A reader, after which some columns become ``(value - low) / width``, clipped.

    Where skhet reads the cells, it is also what `vectorizer_` gives, and so it has a
    transformer's methods for new rows.
    """

    reader: Reader
    positions: np.ndarray  # of the columns that are rescaled; there may be none
    lows: np.ndarray
    widths: np.ndarray

    @classmethod
    def fit(cls, reader: Reader, matrix: Matrix) -> tuple[Self, Matrix]:
        """Learn the ranges of the `matrix` that `reader` gave, and rescale it."""
        positions = _unbounded_columns(reader, matrix)
        if positions.size == 0:
            return cls(reader, positions, np.empty(0), np.empty(0)), matrix
        values = without_outliers(as_dense(matrix[:, positions]))
        # Average the two outermost values, as a saved model may hold no single row's.
        lows = np.sort(values, axis=0)[:2].mean(axis=0)
        highs = -np.sort(-values, axis=0)[:2].mean(axis=0)
        widths = np.where(highs == lows, 1, highs - lows)
        ranged = cls(reader, positions, lows, widths)
        return ranged, ranged._rescaled(matrix)

    @property
    def vectorizer(self) -> Transformer:
        """The value of the augmenter's `vectorizer_`."""
        if isinstance(self.reader, KindsReader):
            return self
        return self.reader.vectorizer

    @property
    def column_kinds_(self) -> KindNames:
        """How each column is read."""
        return self.reader.column_kinds

    def transform(self, X: Rows) -> Matrix:
        """Return the matrix of `X`. Unseen words and categories count as absent."""
        table = self.reader.align(Table.of(X))
        return self._rescaled(self.reader.read(table))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray | None:
        """Return the names of that matrix's columns."""
        return self.reader.feature_names

    def _rescaled(self, matrix: Matrix) -> Matrix:
        """Scale the unbounded columns to 0..1, which may overwrite `matrix`."""
        if self.positions.size == 0:
            return matrix
        values = (as_dense(matrix[:, self.positions]) - self.lows) / self.widths
        # Clipped, because the RBM's units may take nothing else.
        values = values.clip(0, 1)
        if not sparse.issparse(matrix):
            matrix[:, self.positions] = values
            return matrix
        matrix.data[np.isin(matrix.indices, self.positions)] = 0
        placing = sparse.eye(matrix.shape[1], format="csr")[self.positions]
        return matrix + sparse.csr_matrix(values) @ placing


def _unbounded_columns(reader: Reader, matrix: Matrix) -> np.ndarray:
    """Return the columns to rescale: none, unless skhet read a mixed table."""
    is_unbounded = np.zeros(matrix.shape[1], dtype=bool)
    if isinstance(reader, KindsReader) and _is_mixed(reader):
        for span in reader.spans(matrix):
            is_unbounded[span.positions] = span.content not in _BOUNDED
    return np.flatnonzero(is_unbounded)


def _is_mixed(reader: KindsReader) -> bool:
    """Tell whether anything but numbers and the marks of their gaps gives a column."""
    others = [kind for kind in reader.kinds if not isinstance(kind, Number)]
    return any(output.feature_names for kind in others for output in kind.outputs())
