"""Cells as a frame of the caller's own library, which a Pipeline's steps may need."""

from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def like_frame(cells: np.ndarray, X: Any) -> Any:
    """Return `cells` with the library, the names and if possible the dtypes of `X`."""
    original = nw.from_native(X, eager_only=True)
    columns = {
        name: _values(cells[:, i], original[name])
        for i, name in enumerate(original.columns)
    }
    frame = nw.from_dict(columns, backend=nw.get_native_namespace(original))
    for name, dtype in original.schema.items():
        is_rounded = dtype.is_integer() and any(
            isinstance(value, float) for value in columns[name]
        )
        if frame[name].dtype != dtype and not is_rounded and not dtype.is_nested():
            # Each library has its own errors for a value that a dtype cannot hold.
            with suppress(Exception):
                frame = frame.with_columns(frame[name].cast(dtype))
    return frame.to_native()


def _values(cells: np.ndarray, original: Any) -> list[Any]:
    """Return values of one type, from the row's own cells and reference values."""
    dtype, gaps = original.dtype, pd.isna(cells)
    known = _of_one_type(cells[~gaps].tolist(), dtype)
    # These libraries tell NaN from null.
    is_nan = dtype.is_float() and original.null_count() == 0
    values = np.full(len(cells), np.nan if is_nan else None, dtype=object)
    values[~gaps] = np.fromiter(known, dtype=object, count=len(known))
    return values.tolist()


def _of_one_type(cells: list[Any], dtype: Any) -> list[Any]:
    """Reference values are floats and strings, whatever the column holds."""
    if dtype == nw.Boolean:
        return [bool(cell) for cell in cells]
    if dtype == nw.Decimal:
        return [Decimal(str(cell)) for cell in cells]
    if dtype.is_numeric():
        are_whole = dtype.is_integer() and all(cell % 1 == 0 for cell in cells)
        return [int(cell) if are_whole else float(cell) for cell in cells]
    if dtype == nw.Duration:
        spans = (pd.Timedelta(c, "s" if isinstance(c, Real) else None) for c in cells)
        return [span.to_pytimedelta() for span in spans]
    if not dtype.is_temporal():
        if len(set(map(type, cells))) > 1:
            return [str(cell) for cell in cells]
        return cells
    times = pd.to_datetime([str(cell) for cell in cells], format="mixed", utc=True)
    if dtype == nw.Datetime:
        return list(times.tz_convert(dtype.time_zone).to_pydatetime())
    return list(times.date if dtype == nw.Date else times.time)
