"""Held rows as plain arrays, in which a learner saves them."""

import io
import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skhet.active._types import HeldRows

if TYPE_CHECKING:
    import pyarrow


def pack_rows(rows: HeldRows) -> dict[str, Any]:
    """Return frames as plain arrays, which outlive a pandas release and suit skops."""
    if isinstance(rows, pd.Series):
        frame = pack_rows(rows.to_frame("values"))
        return {**frame, "kind": "series", "name": rows.name}
    if isinstance(rows, pd.DataFrame):
        return {
            "kind": "pandas",
            "values": [_pack_values(column) for _, column in rows.items()],
            "index": _pack_index(rows.index),
            "columns": _pack_index(rows.columns),
        }
    if hasattr(rows, "write_ipc"):
        # Unlike polars' own serialisation, the Arrow format is stable.
        arrow = np.frombuffer(rows.write_ipc(None).getvalue(), dtype=np.uint8)
        return {"kind": "polars", "values": arrow}
    if hasattr(rows, "to_batches"):
        return {"kind": "arrow", "values": _pack_arrow(rows)}
    return {"kind": "plain", "values": rows}


def unpack_rows(state: dict[str, Any]) -> HeldRows:
    """Undo `pack_rows`."""
    if state["kind"] == "plain":
        return state["values"]
    if state["kind"] == "arrow":
        return _unpack_arrow(state["values"])
    if state["kind"] == "polars":
        import polars

        return polars.read_ipc(io.BytesIO(state["values"].tobytes()))
    frame = pd.concat(map(_unpack_values, state["values"]), axis=1)
    frame.index = _unpack_index(state["index"])
    frame.columns = _unpack_index(state["columns"])
    return frame["values"].rename(state["name"]) if state["kind"] == "series" else frame


def _pack_index(index: pd.Index) -> dict[str, Any]:
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return {"names": list(index.names), "levels": list(map(_pack_values, levels))}


def _unpack_index(state: dict[str, Any]) -> pd.Index:
    levels = list(map(_unpack_values, state["levels"]))
    names = state["names"]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype).rename(names[0])


def _pack_values(values: pd.Series | pd.Index) -> dict[str, Any]:
    array = values.array
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "codes": np.array(array.codes),
            "categories": _pack_values(dtype.categories),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow

        return {"arrow": _pack_arrow(pyarrow.table({"values": pyarrow.array(array)}))}
    if isinstance(dtype, np.dtype):
        plain = values.to_numpy(copy=True)
        if plain.dtype == object:
            plain[[value is pd.NA for value in plain]] = None
    elif isinstance(dtype, pd.DatetimeTZDtype):
        return {"utc": array.tz_convert(None).to_numpy(), "dtype": str(dtype)}
    else:
        plain = np.array(array.astype(object))
        plain[pd.isna(array)] = None
    return {"values": plain, "dtype": str(dtype)}


def _unpack_values(state: dict[str, Any]) -> pd.Series:
    if "codes" in state:
        categories = _unpack_values(state["categories"])
        return pd.Series(
            pd.Categorical.from_codes(state["codes"], categories, state["ordered"])
        )
    if "arrow" in state:
        column = _unpack_arrow(state["arrow"])["values"]
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    values: Any = state.get("values")
    if "utc" in state:
        values = pd.Series(state["utc"]).dt.tz_localize("UTC")
    # pandas cannot read back the name of every type. The values must open even so.
    with suppress(TypeError, ValueError, NotImplementedError, ImportError):
        return pd.Series(values, dtype=state["dtype"])
    if "utc" in state:
        return values.dt.tz_convert(_time_zone(state["dtype"]))
    return pd.Series(values).infer_objects()


def _time_zone(dtype: str) -> tzinfo | str:
    """Return the zone that dateutil's name stands for, or else UTC."""
    offset = re.search(r"tzoffset\(.*, (-?\d+)\)", dtype)
    if offset:
        return timezone(timedelta(seconds=int(offset[1])))
    file = re.search(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", dtype)
    if file:
        return f"dateutil/{file[1]}"
    return UTC


def _pack_arrow(table: "pyarrow.Table") -> np.ndarray:
    import pyarrow.ipc

    with pyarrow.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(file.getvalue(), dtype=np.uint8)


def _unpack_arrow(data: np.ndarray) -> "pyarrow.Table":
    import pyarrow.ipc

    return pyarrow.ipc.open_stream(data.tobytes()).read_all()
