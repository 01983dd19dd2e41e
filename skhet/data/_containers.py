"""Putting cells back into a frame of the user's library, with the user's dtypes."""

from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dtypes import DType
from pandas.api.extensions import ExtensionDtype

from skhet.data._rows import Rows, frame_of_cells


def frame_like(cells: np.ndarray, original: Rows) -> Rows:
    """Return a 2-d array as a frame like `original`, with no value changed."""
    if not isinstance(original, pd.DataFrame):
        return _other_frame_like(cells, original)
    frame = frame_of_cells(cells)
    for position, dtype in enumerate(original.dtypes):
        if dtype.kind != "f":
            frame[position] = _with_pandas_dtype(frame[position], dtype)
    return frame.set_axis(original.columns, axis=1)


def _with_pandas_dtype(
    column: pd.Series, dtype: np.dtype | ExtensionDtype
) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype):
        return column.astype("category")
    with suppress(TypeError, ValueError):
        if isinstance(dtype, pd.StringDtype):
            return column.astype(dtype)
        if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
            dates = pd.to_datetime(column, format="mixed", utc=True)
            return dates.dt.tz_convert(getattr(dtype, "tz", None))
        if dtype.kind in "biu":
            converted = column.astype(dtype)
            if converted.eq(column).all():
                return converted
    return column


def _other_frame_like(cells: np.ndarray, native: Rows) -> Rows:
    """Return the cells as a frame like `native`, which is not of pandas."""
    original = nw.from_native(native, eager_only=True)
    columns = {}
    for column, (name, dtype) in zip(cells.T, original.schema.items(), strict=True):
        gaps = pd.isna(column)
        known = iter(_of_one_type(column[~gaps].tolist(), dtype))
        # These libraries tell NaN from null.
        uses_nan = dtype.is_float() and not original[name].null_count()
        gap = np.nan if uses_nan else None
        columns[name] = [gap if is_gap else next(known) for is_gap in gaps]
    frame = nw.from_dict(columns, backend=nw.get_native_namespace(original))
    for name, dtype in original.schema.items():
        would_round = dtype.is_integer() and frame[name].dtype.is_float()
        if not (would_round or dtype.is_nested()):
            # Each library has its own errors for a value that a dtype cannot hold.
            with suppress(Exception):
                frame = frame.with_columns(frame[name].cast(dtype))
    return frame.to_native()


def _of_one_type(cells: list[Any], dtype: DType) -> list[Any]:
    """Convert typical values, which are floats and strings, to a column's own type."""
    if dtype == nw.Boolean:
        return [bool(cell) for cell in cells]
    if dtype == nw.Binary:
        return [cell.encode() if isinstance(cell, str) else cell for cell in cells]
    if dtype == nw.Decimal:
        return [Decimal(str(cell)) for cell in cells]
    if dtype.is_integer() and all(cell % 1 == 0 for cell in cells):
        return [int(cell) for cell in cells]
    if dtype.is_numeric():
        return [float(cell) for cell in cells]
    if dtype == nw.Duration:
        spans = (pd.Timedelta(c, "s" if isinstance(c, Real) else None) for c in cells)
        return [span.to_pytimedelta() for span in spans]
    if dtype.is_temporal():
        return _as_times(cells, dtype)
    are_mixed = len({type(cell) for cell in cells}) > 1
    return [str(cell) for cell in cells] if are_mixed else cells


def _as_times(cells: list[object], dtype: DType) -> list[object]:
    times = pd.to_datetime([str(cell) for cell in cells], format="mixed", utc=True)
    if isinstance(dtype, nw.Datetime):
        return list(times.tz_convert(dtype.time_zone).to_pydatetime())
    return list(times.date if dtype == nw.Date else times.time)
