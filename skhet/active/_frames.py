"""Held frames as plain arrays, which outlive a pandas release and suit skops."""

import io
from typing import Any

import numpy as np
import pandas as pd


def pack_rows(rows: Any) -> dict[str, Any]:
    """Return the saved form of any held rows."""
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
    return {"kind": "plain", "values": rows}


def unpack_rows(state: dict[str, Any]) -> Any:
    """Undo `pack_rows`."""
    if state["kind"] == "plain":
        return state["values"]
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
    levels, names = list(map(_unpack_values, state["levels"])), state["names"]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype).rename(names[0])


def _pack_values(values: pd.Series | pd.Index) -> dict[str, Any]:
    array, dtype = values.array, values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "codes": np.array(array.codes),
            "categories": _pack_values(dtype.categories),
            "ordered": bool(dtype.ordered),
        }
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
    if "utc" in state:
        return pd.Series(state["utc"]).dt.tz_localize("UTC").astype(state["dtype"])
    return pd.Series(state["values"], dtype=state["dtype"])
