"""Keeping rows in the container they came in: taking, appending and matching."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from skhet.data._rows import check_rows, count_rows, is_texts


@dataclass(frozen=True)
class Selection:
    """Some rows of a container, which are only copied when they are taken."""

    rows: Any
    positions: np.ndarray

    @classmethod
    def all_of(cls, rows: Any) -> "Selection":
        return cls(rows, np.arange(count_rows(rows)))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, subset: Any) -> "Selection":
        return Selection(self.rows, self.positions[subset])

    def take(self) -> Any:
        return _safe_indexing(self.rows, self.positions)


def hold_rows(X: Any, name: str = "X") -> Any:
    """Return `X` in a form that can be indexed by position, and is otherwise alike."""
    rows = check_rows(X, name)
    if sparse.issparse(rows):
        return rows.tocsr()
    if not rows.shape:
        raise TypeError(
            f"{name} must hold rows; got {X!r}. To ask for a number of rows, write "
            "query(n_instances=...)."
        )
    if isinstance(X, pd.Series):
        return X
    is_list = isinstance(X, list | tuple) and rows.ndim == 1 and rows.dtype == object
    return list(X) if is_list else rows


def is_table(rows: Any) -> bool:
    """Tell whether held rows have columns."""
    return len(getattr(rows, "shape", ())) > 1


def check_alike(held: Any, new: Any, name: str = "X") -> None:
    """Refuse new rows that cannot stand below the held ones."""
    if _describe(held) != _describe(new):
        raise ValueError(
            f"{name} has {_describe(new)}, but the learner holds rows with "
            f"{_describe(held)}. Pass rows like those given to fit, even for one row."
        )
    if hasattr(held, "columns") and hasattr(new, "columns"):
        ours, theirs = list(held.columns), list(new.columns)
        if ours != theirs:
            raise ValueError(
                f"{name} has the columns {theirs}, but the learner holds {ours}. Pass "
                "the same columns in the same order."
            )


def _describe(rows: Any) -> str:
    if is_table(rows):
        return " x ".join(map(str, rows.shape[1:])) + " features"
    return "texts" if is_texts(check_rows(rows)) else "one dimension"


def append_rows(held: Any, new: Any) -> Any:
    """Return all the rows, in the kind of container that `held` is."""
    if sparse.issparse(held):
        return sparse.vstack([held, sparse.csr_matrix(new)], format="csr")
    new = new.toarray() if sparse.issparse(new) else new
    if isinstance(held, list) or (
        isinstance(held, pd.Series) and not isinstance(new, pd.Series)
    ):
        return [*held, *new]
    if isinstance(held, np.ndarray):
        return np.concatenate([held, np.asarray(check_rows(new))])
    if isinstance(held, pd.Series):
        return pd.concat([held, new])
    if isinstance(held, pd.DataFrame):
        if not isinstance(new, pd.DataFrame):
            index = pd.RangeIndex(len(held), len(held) + len(new))
            new = pd.DataFrame(np.asarray(new), index, held.columns).infer_objects()
        return pd.concat([held, new])
    import polars

    if not isinstance(new, polars.DataFrame):
        columns = np.asarray(new).T.tolist()
        new = polars.DataFrame(dict(zip(held.columns, columns, strict=True)))
    return polars.concat([held, new], how="vertical_relaxed")


def find_twins(rows: Any, among: np.ndarray, of: np.ndarray) -> np.ndarray:
    """Return, for each of the positions `of`, at most one equal row from `among`."""
    if not (among.size and of.size):
        return among[:0]
    hashes = pd.Series(_row_hashes(rows))
    wanted, offered = hashes.iloc[of].value_counts(), hashes.iloc[among]
    return among[(offered.groupby(offered).cumcount() < offered.map(wanted)).to_numpy()]


def _row_hashes(rows: Any) -> np.ndarray:
    if sparse.issparse(rows):
        # Unequal rows have equal random projections with probability zero.
        directions = np.random.RandomState(0).rand(rows.shape[1], 2)
        rows = rows.sorted_indices() @ directions
    table = np.asarray(check_rows(rows))
    frame = pd.DataFrame(table.reshape(len(table), -1), copy=False)
    return pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()
