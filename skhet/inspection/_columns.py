"""What a fitted estimator shows of its columns: their kinds and typical values."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skhet._exceptions import warn
from skhet._pipelines import unwrap
from skhet.columns._category import Category
from skhet.columns._cells import Column
from skhet.columns._image import Image
from skhet.columns._kinds import IGNORED, KINDS, KindNames, kind_named, typical_rows
from skhet.columns._text import Text
from skhet.columns._typical import N_TYPICAL_ROWS, TYPICAL_QUANTILES
from skhet.data._rows import Rows
from skhet.data._table import ColumnName, Table
from skhet.embedding import HeteroEmbeddingClassifier
from skhet.features import RBMFeatureAugmenter
from skhet.reading._featurizer import Featurizer
from skhet.reading._picture_columns import plain_kind
from skhet.reading._readers import KindsReader, Reader
from skhet.reading._steps import FirstStep, Transformer, first_steps, reads_texts

# A single cell with fewer pieces than this may be a category, such as "New York".
_MIN_PIECES = 3


class DescribedTable(NamedTuple):
    """The rows to explain, in the columns that the estimator reads."""

    table: Table
    kinds: KindNames
    # Objects, of shape (N_TYPICAL_ROWS, n_columns). A cell is None if it is unknown.
    typical: np.ndarray


def describe_table(
    estimator: BaseEstimator, table: Table, background: Rows | None
) -> DescribedTable:
    """Return the columns' kinds and typical values, as the estimator knows them.

    Typical values come from the `background`, or else from what the estimator kept of
    its training rows, or else from the table itself.
    """
    parts = unwrap(estimator)
    first = parts.steps[0] if parts.steps else parts.last_step
    reader = _reader_of(first)
    table = table.unflattened() if reader is None else reader.align(table)
    if not table.has_columns:
        kinds = dict.fromkeys(table.columns, Text.name)
        if reader is not None:
            kinds |= reader.kinds_in_use
        elif not reads_texts(first):
            kinds = dict.fromkeys(table.columns, plain_kind(table))
        if Image.name not in kinds.values():
            typical = np.full((N_TYPICAL_ROWS, 1), None)
        elif isinstance(reader, KindsReader):
            typical = _typical_in(table.cells, kinds)
        else:
            typical = _other_pictures(table, background)
        return DescribedTable(table, kinds, typical)

    if reader is not None and reader.vectorizer is not None:
        first = reader.vectorizer
    steps = first_steps(first, table.columns)
    kinds = _kinds_as_read(table, reader, steps)
    if background is not None:
        typical = _typical_in(_background_cells(background, table, kinds), kinds)
    elif reader is not None and reader.typical_rows is not None:
        kept = np.array(reader.typical_rows, dtype=object)
        frame = pd.DataFrame(kept, columns=reader.columns, dtype=object)
        typical = frame.reindex(columns=table.columns).to_numpy(dtype=object)
    else:
        typical = _typical_by_steps(table, kinds, steps)
    return DescribedTable(table, kinds, typical)


def _other_pictures(table: Table, background: Rows | None) -> np.ndarray:
    """Return typical rows for the user's own steps, which may not take a blank."""
    rows = table if background is None else Table.of(background, "The background")
    cells = rows.cells.to_numpy(dtype=object)
    return cells[(TYPICAL_QUANTILES * len(cells)).astype(int), :1]


def _reader_of(step: Transformer) -> Reader | None:
    """Return how one of skhet's fitted estimators reads cells. Others give None."""
    if isinstance(step, HeteroEmbeddingClassifier):
        return step.model_.featurizer.reader
    if isinstance(step, Featurizer):
        return step.fitted_.reader
    if isinstance(step, RBMFeatureAugmenter):
        return step.reader_
    return None


def _kinds_as_read(
    table: Table, reader: Reader | None, steps: dict[ColumnName, FirstStep]
) -> KindNames:
    known: KindNames = {}
    if reader is not None:
        known = reader.column_kinds | reader.kinds_in_use
    if not isinstance(reader, KindsReader):
        known = {c: kind for c, kind in known.items() if kind != Image.name}
    return {
        column: known.get(column) or _kind_by_step(table.cells[column], steps[column])
        for column in table.columns
    }


def _kind_by_step(cells: pd.Series, first: FirstStep) -> str:
    """Guess how another library's step reads a column.

    Cells that do not split are values to be kept as they are written, like categories.
    """
    if first.drops:
        return IGNORED
    if reads_texts(first.step):
        return Text.name
    if hasattr(first.step, "categories_") or cells.dtype.kind != "O":
        return Category.name
    column = Column(cells)
    kind = next(kind for kind in KINDS if kind.recognises(column))
    if kind is Image and not all(isinstance(cell, str) for cell in cells.dropna()):
        return IGNORED
    if not kind.has_pieces:
        return Category.name
    if kind.is_informative(column):
        return kind.name
    # The column of a single row is constant, so its one cell must show that it splits.
    if len(kind.pieces(cells.iloc[0]).names) >= _MIN_PIECES:
        return kind.name
    return Category.name


def _background_cells(background: Rows, table: Table, kinds: KindNames) -> pd.DataFrame:
    """Return the background in the columns of X: by name, if both have names."""
    given = Table.of(background, "The background").keeping(table.columns)
    if table.feature_names is None or given.feature_names is None:
        if given.n_columns != table.n_columns:
            raise ValueError(
                f"The background has {given.n_columns} columns, but X has "
                f"{table.n_columns}."
            )
        return given.cells.set_axis(table.columns, axis=1)
    read = [column for column, kind in kinds.items() if kind != IGNORED]
    absent = [column for column in read if column not in given.cells]
    if absent:
        raise ValueError(f"The background lacks these columns of X: {absent[:10]}.")
    return given.cells.reindex(columns=table.columns)


def _typical_in(cells: pd.DataFrame, kinds: KindNames) -> np.ndarray:
    return np.array(typical_rows(cells, kinds, is_saved=False), dtype=object)


def _typical_by_steps(
    table: Table, kinds: KindNames, steps: dict[ColumnName, FirstStep]
) -> np.ndarray:
    """Return the typical values that the steps know, and else those of the table."""
    typical = _typical_in(table.cells, kinds)
    unknown = []
    for position, column in enumerate(table.columns):
        if kinds[column] == IGNORED or kind_named(kinds[column]).has_pieces:
            continue
        values = _learnt_values(steps[column])
        if values is not None:
            typical[:, position] = values
        elif len(table) < N_TYPICAL_ROWS:
            unknown.append(column)
    if unknown:
        warn(
            f"The estimator keeps no typical value of the columns {unknown[:5]}, and X "
            "has too few rows to show one, so their contributions are missing or "
            "unreliable. Pass some training rows as background=.",
        )
    return typical


def _learnt_values(first: FirstStep) -> object:
    """Return what a scaler, an imputer or a category encoder knows of a column."""
    step, position = first
    for attribute in ("mean_", "center_", "statistics_"):
        values = getattr(step, attribute, None)
        if values is not None:
            return values[position]
    if hasattr(step, "data_range_"):
        return step.data_min_[position] + step.data_range_[position] / 2
    if hasattr(step, "categories_"):
        categories = pd.Series(step.categories_[position]).dropna().to_numpy()
        if len(categories):
            return categories[(TYPICAL_QUANTILES * len(categories)).astype(int)]
    return None
