"""The kind "image": pictures, which are read by an encoder alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from skhet._exceptions import InputError
from skhet._records import saved_as
from skhet.columns._base import AddedBlock, ColumnKind, Content, Output, Resources
from skhet.columns._cells import Cell, Column
from skhet.columns._typical import N_TYPICAL_ROWS
from skhet.data._pictures import describe_picture, holds_pictures
from skhet.data._rows import Matrix
from skhet.data._table import ColumnName, Table
from skhet.pretrained._vision import FittedImageEncoder, PictureRowError

_MAX_SHOWN_CHARACTERS = 200
# The mean vector is saved, and that of fewer pictures would reveal one of them.
_MIN_AVERAGED_PICTURES = 3


@saved_as("image column", "columns")
@dataclass(frozen=True)
class Image(ColumnKind):
    """Paths, bytes or PIL images. They give no named column, only vectors."""

    name = "image"

    @classmethod
    def recognises(cls, column: Column) -> bool:
        cells = column.cells
        return cells.dtype.kind == "O" and holds_pictures(cells.to_numpy(dtype=object))

    @classmethod
    def is_informative(cls, column: Column) -> bool:
        return True

    @classmethod
    def fit(
        cls, table: Table, columns: list[ColumnName], public_texts: Sequence[str]
    ) -> tuple[Self, list[Matrix]]:
        return cls(columns), []

    def outputs(self) -> list[Output]:
        return []

    def transform(self, table: Table) -> list[Matrix]:
        return []

    @classmethod
    def fit_added_blocks(
        cls, table: Table, column: ColumnName, resources: Resources
    ) -> list[tuple[AddedBlock, Matrix]]:
        if resources.image_encoder is None:
            return []
        block = ImageEmbedding(column, FittedImageEncoder.of(resources.image_encoder))
        vectors = block.transform(table, resources)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if lengths.all() and len(vectors) >= _MIN_AVERAGED_PICTURES:
            block = replace(block, filler=(vectors / lengths).mean(axis=0))
        return [(block, vectors)]

    @classmethod
    def typical_values(cls, cells: pd.Series) -> list[Cell]:
        """No picture stands for the others, so `explain` puts a blank in its place."""
        return [""] * N_TYPICAL_ROWS


@saved_as("image embedding", "column", "encoder", "filler")
@dataclass(frozen=True)
class ImageEmbedding(AddedBlock):
    """The encoder's vector of each picture, and zeros for a blank cell.

    A model that saw no blank would take zeros for an odd picture, which speaks for some
    class. So it has a `filler`, the mean unit vector, which a blank gets once scaled.
    """

    content = Content.EMBEDDING

    column: ColumnName
    encoder: FittedImageEncoder
    filler: np.ndarray | None = None

    @property
    def space(self) -> str:
        return "image encoder"

    def transform(self, table: Table, resources: Resources) -> np.ndarray:
        cells = table.objects(self.column)
        try:
            return self.encoder.vectors(cells, resources.memory, resources.verbose)
        except PictureRowError as error:
            where = locate_picture(table, self.column, error.row)
            raise InputError(
                f"The picture {where} {error.fault}. Replace it, or leave the cell "
                "blank."
            ) from error.__cause__

    def fill_blanks(self, scaled: Matrix) -> Matrix:
        if self.filler is not None:
            scaled[~scaled.any(axis=1)] = self.filler
        return scaled


def locate_picture(table: Table, column: ColumnName, row: int) -> str:
    """Return words such as "'a.jpg' in row 3 of column 'photo'", for a message."""
    cell = table.objects(column)[row]
    shown = describe_picture(cell)[-_MAX_SHOWN_CHARACTERS:]
    if isinstance(cell, str | os.PathLike):
        shown = repr(shown)
    place = f"{shown} in row {row}"
    if table.has_columns:
        place += f" of column {column!r}"
    if table.name != "X":
        place += f" of {table.name[0].lower()}{table.name[1:]}"
    return place
