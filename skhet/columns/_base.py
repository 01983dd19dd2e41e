"""The interface of a kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, NamedTuple, Protocol, Self

import pandas as pd

from skhet.columns._cells import Cell, Column
from skhet.columns._typical import N_TYPICAL_ROWS, typical_cells
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table

# The names of the views. A view is a group of features with its own neighbour graph.
WORDS = "words"
EMBEDDING = "embedding"
COLUMNS = "columns"


class Content(StrEnum):
    """What a block of features holds, which decides how it is scaled."""

    WORDS = "words"  # sparse counts; a row is scaled to length 1, and also gets an LSA
    WORD_PAIRS = "word pairs"  # the same with no LSA, which would lose the topics
    EMBEDDING = "embedding"  # dense; a row is scaled to length 1
    NUMBERS = "numbers"  # each column is standardised, if their units differ
    CATEGORIES = "categories"  # indicators
    DATE = "date"  # standardised, and all together count as one number


class Output(NamedTuple):
    """One block of named columns that a kind gives.

    A source is linked to the target through the names, so the same thing must get the
    same name in any data set.
    """

    name: str
    content: Content
    feature_names: list[str]


@dataclass(frozen=True)
class Resources:
    """What a kind may use beside the cells: pretrained models and a cache."""

    encoders: Sequence[object] = ()  # of texts
    image_encoder: object = None  # the parameter of that name, or "auto"
    word_pairs: bool = False
    memory: object = None
    verbose: int = 0


class AddedBlock(ABC):
    """Features of one column that have no names, such as an encoder's vectors."""

    content: ClassVar[Content]
    # Whether `read_phrases` gives anything.
    reads_phrases: ClassVar[bool] = False

    column: ColumnName

    @property
    def space(self) -> str | None:
        """The name of its vector space, if any. It links data sets that share it."""
        return None

    @property
    def view(self) -> str:
        """The name of its view. Each space is compared by its own distances."""
        return self.space or EMBEDDING

    @property
    def traits(self) -> tuple[str, ...]:
        """What the gate is told of its view, beside that it is an embedding."""
        return ()

    @abstractmethod
    def transform(self, table: Table, resources: Resources) -> Matrix:
        """Return the unscaled features of each row."""

    def fill_blanks(self, scaled: Matrix) -> Matrix:
        """Return the scaled features, with a stand-in for each blank cell's."""
        return scaled

    def read_phrases(
        self, phrases: Sequence[str], resources: Resources
    ) -> Matrix | None:
        """Return the features of class names, or None if it reads no text."""
        return None


class Pieces(Protocol):
    """A cell, as the parts that `explain` can take away one by one."""

    @property
    def names(self) -> list[str]:
        """What each part is called."""

    def without(self, names: Collection[str]) -> Cell:
        """Return the cell without these parts."""


@dataclass(frozen=True)
class ColumnKind(ABC):
    """One kind of column. The class recognises it, and an instance is fitted to it.

    A subclass is a dataclass whose fields are what it learnt, and `saved_as` names
    the saved ones. They must hold nothing that only one row has.
    """

    # What `column_kinds` calls it.
    name: ClassVar[str]
    # Whether one instance reads all such columns of a table, as there may be thousands.
    reads_together: ClassVar[bool] = False
    # Whether `explain` takes `pieces` from a cell, and does not put typical values in.
    has_pieces: ClassVar[bool] = False

    columns: list[ColumnName]

    @classmethod
    @abstractmethod
    def recognises(cls, column: Column) -> bool:
        """Tell whether a column is of this kind. Earlier kinds have declined it."""

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        """Tell whether a recognised column is worth reading. If not, it is ignored."""
        return not column.is_constant

    @classmethod
    @abstractmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        """Learn to read the columns, and also return what `transform` would.

        There is one column, unless the kind `reads_together`. The `public_texts` are no
        secret, so their words may be kept even if only one row has them.
        """

    @abstractmethod
    def outputs(self) -> list[Output]:
        """Describe the columns that `transform` gives, block by block."""

    @abstractmethod
    def transform(self, table: Table) -> list[Matrix]:
        """Return unscaled matrices that, side by side, have the `outputs`' columns."""

    def read_phrases(self, phrases: Sequence[str]) -> list[Matrix] | None:
        """Return `transform`'s matrices for class names; None if it reads no text."""
        return None

    @classmethod
    def fit_added_blocks(
        cls, table: Table, column: ColumnName, resources: Resources
    ) -> list[tuple[AddedBlock, Matrix]]:
        """Return a column's blocks without names, each with its features of the rows.

        These are also added beside a vectorizer of the user's own.
        """
        return []

    @classmethod
    def typical_values(cls, cells: pd.Series) -> list[Cell]:
        """Return N_TYPICAL_ROWS builtin values that are spread over the column."""
        if cls.has_pieces:
            return [None] * N_TYPICAL_ROWS
        return typical_cells(cells, min_rows=2)

    @classmethod
    def pieces(cls, cell: Cell) -> Pieces:
        """Split a cell, if the kind `has_pieces`."""
        raise NotImplementedError

    @property
    def column(self) -> ColumnName:
        """The one column of a kind that reads one."""
        [column] = self.columns
        return column
