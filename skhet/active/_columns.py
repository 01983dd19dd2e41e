"""The columns of the held rows: their kinds, and which of them identify a row."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from skhet.active._estimators import check_readable, drops_column
from skhet.active._rows import (
    cell_columns,
    check_alike,
    column_names,
    has_columns,
    hold_rows,
    in_columns,
)
from skhet.active._settings import LearnerSettings
from skhet.active._types import HeldRows
from skhet.data._rows import count_rows, is_frame
from skhet.embedding._protocol import HeteroEmbeddingClassifier, column_kinds


def read_new_rows(
    settings: LearnerSettings, held: HeldRows, X: HeldRows, name: str = "X"
) -> HeldRows:
    """Return `X` as the learner holds rows, if it can stand below the `held` ones."""
    if count_rows(new := hold_rows(X, name)):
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
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "OU":
        rows = pd.DataFrame(rows).infer_objects()
    if not is_frame(rows):
        has_texts = not has_columns(rows) and any(isinstance(row, str) for row in rows)
        return {"text": "text"} if has_texts else {}
    estimator, names = settings.classifier, column_names(rows)
    if len(set(map(str, names))) < len(names):
        return dict.fromkeys(names, "used")
    is_ours = isinstance(estimator, HeteroEmbeddingClassifier)
    ours = estimator if is_ours else HeteroEmbeddingClassifier()
    kinds = dict(zip(names, column_kinds(ours, rows), strict=True))
    if isinstance(ours.column_kinds, Mapping):
        kinds = {name: ours.column_kinds.get(name, kinds[name]) for name in names}
    if (reader := estimator.vectorizer if is_ours else estimator) is not None:
        kinds = {
            name: kind if kind == "ignored" and drops_column(reader, name) else "used"
            for name, kind in kinds.items()
        }
    if id_position(settings, rows) is not None:
        kinds[settings.id_column] = "ignored"
    return kinds


def ignored_columns(settings: LearnerSettings, rows: HeldRows) -> tuple[int, ...]:
    """Check the ids, and return the columns that make no row differ from another."""
    if (position := id_position(settings, rows)) is not None:
        ids = pd.Series(cell_columns(rows)[position])
        is_gap = ids.isna() | (ids.astype(str).str.strip() == "")
        if (faulty := np.flatnonzero(is_gap | ids.duplicated(keep=False))).size:
            raise ValueError(
                f"The id_column {settings.id_column!r} is empty or repeats a value in "
                f"the rows {faulty[:10].tolist()}. Give each row its own id."
            )
    kinds = column_kinds_of(settings, rows) if count_rows(rows) else {}
    ignored = tuple(i for i, kind in enumerate(kinds.values()) if kind == "ignored")
    # Of a single row, every column is constant.
    return ignored if len(ignored) < len(kinds) else ()
