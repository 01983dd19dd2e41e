"""The columns of the held rows: their kinds, and which of them identify a row."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skhet.active._estimators import check_readable, drops_column
from skhet.active._rows import (
    cell_columns,
    check_alike,
    column_names,
    hold_rows,
    in_columns,
)
from skhet.active._settings import LearnerSettings
from skhet.active._types import HeldRows
from skhet.columns._image import Image
from skhet.columns._kinds import IGNORED
from skhet.data._pictures import holds_pictures
from skhet.data._rows import count_rows
from skhet.data._table import TEXT_COLUMN, Form, Table
from skhet.embedding._protocol import HeteroEmbeddingClassifier
from skhet.reading._featurizer import Featurizer

# In place of a kind, for a column that the user's own steps read.
_USED = "used"


def read_new_rows(
    settings: LearnerSettings, held: HeldRows, X: HeldRows, name: str = "X"
) -> HeldRows:
    """Return `X` as the learner holds rows, if it can stand below the `held` ones."""
    new = hold_rows(X, name)
    if count_rows(new):
        if count_rows(held):
            check_alike(held, new, name)
        check_readable(settings.classifier, new, name)
    return new


def id_position(settings: LearnerSettings, rows: HeldRows) -> int | None:
    """Return where `id_column` stands among the columns, if there is one."""
    if settings.id_column is None:
        return None
    names = column_names(rows)
    if names.count(settings.id_column) != 1:
        raise ValueError(
            f"id_column must name one column of a frame; got {settings.id_column!r}, "
            f"and the columns of X are {names[:20]}."
        )
    return names.index(settings.id_column)


def column_kinds_of(settings: LearnerSettings, rows: HeldRows) -> dict[Hashable, str]:
    """Return how a frame's columns are read, or "used" where that is not known.

    Another classifier or vectorizer may read what looks like an identifier.
    """
    rows = in_columns(rows)
    table = Table.of(rows)
    if table.form is Form.TEXTS:
        if holds_pictures(table.given):
            return {TEXT_COLUMN: Image.name}
        has_texts = any(isinstance(row, str) for row in rows)
        return {TEXT_COLUMN: "text"} if has_texts else {}
    holds_objects = table.form is Form.ARRAY and table.given.dtype.kind in "OU"
    if not (table.form is Form.FRAME or (holds_objects and table.has_columns)):
        return {}
    names = column_names(rows) or table.columns
    if len(set(map(str, names))) < len(names):
        return dict.fromkeys(names, _USED)
    kinds = _kinds_by_name(settings.classifier, table, names)
    if id_position(settings, rows) is not None:
        kinds[settings.id_column] = IGNORED
    return kinds


def shown_kinds(settings: LearnerSettings, rows: HeldRows) -> list[str]:
    """Return each column's inferred kind, even where `column_kinds_of` says "used"."""
    reader = settings.estimator
    if (
        not isinstance(reader, HeteroEmbeddingClassifier)
        or reader.vectorizer is not None
    ):
        settings = replace(settings, estimator=None)
    return list(column_kinds_of(settings, rows).values())


def _kinds_by_name(
    classifier: BaseEstimator, table: Table, names: Sequence[Hashable]
) -> dict[Hashable, str]:
    """Return the kinds of the columns as they are held, in which a struct is whole."""
    stated = None
    reader = classifier
    featurizer = Featurizer()
    if isinstance(classifier, HeteroEmbeddingClassifier):
        stated = classifier.column_kinds
        reader = classifier.vectorizer
        featurizer = Featurizer(
            column_kinds=stated,
            encoder=classifier.encoder,
            image_encoder=classifier.image_encoder,
        )
    whole = table.unflattened()
    inferred = featurizer.infer_kinds(whole.named(whole.columns))
    kinds = dict(zip(names, inferred.values(), strict=True))
    for name in names:
        if stated and name in stated:
            kinds[name] = stated[name]
        is_dropped = kinds[name] == IGNORED and drops_column(reader, name)
        if reader is not None and not is_dropped:
            kinds[name] = _USED
    return kinds


def ignored_columns(settings: LearnerSettings, rows: HeldRows) -> tuple[int, ...]:
    """Check the ids, and return the columns that do not count in comparing rows."""
    _check_ids(settings, rows)
    kinds = column_kinds_of(settings, rows) if count_rows(rows) else {}
    ignored = tuple(i for i, kind in enumerate(kinds.values()) if kind == IGNORED)
    # Of a single row, every column is constant.
    return ignored if len(ignored) < len(kinds) else ()


def _check_ids(settings: LearnerSettings, rows: HeldRows) -> None:
    position = id_position(settings, rows)
    if position is None:
        return
    ids = pd.Series(cell_columns(rows)[position])
    is_gap = ids.isna() | (ids.astype(str).str.strip() == "")
    faulty = np.flatnonzero(is_gap | ids.duplicated(keep=False))
    if faulty.size:
        raise ValueError(
            f"The id_column {settings.id_column!r} is empty or repeats a value in the "
            f"rows {faulty[:10].tolist()}. Give each row its own id."
        )
