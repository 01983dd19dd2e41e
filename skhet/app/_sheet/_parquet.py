"""Reading and writing Parquet files."""

import io
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skhet.app._sheet._cells import as_text
from skhet.app._sheet._grid import Grid, Sheet
from skhet.app._sheet._limits import MAX_ROWS, check_size, reading_as

_DELTA_BATCH_ROWS = 64
# In Python, even the smallest value in a list takes a pointer.
_MIN_VALUE_BYTES = 8


def read_parquet(path: Path) -> Sheet:
    with reading_as(path, "a Parquet file"):
        _check_unpacked_size(path)
        arrow = pq.read_table(path)
    rows = zip(*(column.to_pylist() for column in arrow.columns), strict=True)
    return Sheet([arrow.column_names, *map(list, rows)], arrow=arrow)


def _check_unpacked_size(path: Path) -> None:
    about = pq.read_metadata(path)
    check_size(path, n_rows=about.num_rows, n_cells=about.num_rows * about.num_columns)
    columns = range(about.num_columns)
    n_bytes = 0
    with_deltas = set()
    for group in map(about.row_group, range(about.num_row_groups)):
        for column in columns:
            chunk = group.column(column)
            width = max(about.schema.column(column).length, _MIN_VALUE_BYTES)
            n_bytes += max(chunk.total_uncompressed_size, chunk.num_values * width)
            if any(name.startswith("DELTA") for name in chunk.encodings):
                with_deltas.add(column)
    check_size(path, n_bytes=n_bytes)

    # The stated sizes count a repeated text once. Read as a dictionary, it stays
    # packed. pyarrow cannot read deltas so, and they are unpacked a few at a time.
    packed = [column for column in columns if column not in with_deltas]
    n_bytes = 0
    with pq.ParquetFile(path, read_dictionary=packed) as file:
        for batch in file.iter_batches(_DELTA_BATCH_ROWS if with_deltas else MAX_ROWS):
            n_bytes += sum(map(_unpacked_size, batch.columns))
            check_size(path, n_bytes=n_bytes)


def _unpacked_size(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _unpacked_size(array.storage)
    if pa.types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    if pa.types.is_nested(array.type):
        return _unpacked_size(array.values)
    if pa.types.is_dictionary(array.type):
        # Parquet gives dictionaries only of texts and bytes.
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return pc.sum(lengths, min_count=0).as_py()
    return array.nbytes


def write_parquet(
    sheet: Sheet, grid: Grid, names: list[str], changed: Collection[str]
) -> bytes:
    """Return the rows below the header. A Parquet file's own schema is kept."""
    rows = grid[sheet.header + 1 :]

    def values_of(column: int) -> list[object]:
        return [row[column] if column < len(row) else None for row in rows]

    table = sheet.arrow
    if table is None:
        table = pa.table([_array(values_of(i)) for i in range(len(names))], names)
    else:
        for i, name in enumerate(names):
            if i >= table.num_columns:
                table = table.append_column(name, _array(values_of(i)))
            elif name in changed:
                table = _with_values(table, i, values_of(i))
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def _array(values: list[object]) -> pa.Array:
    """Return an array of the values' own type, or of texts if their types differ."""
    types = {type(value) for value in values if value is not None}
    if len(types) > 1 and types != {int, float}:
        return pa.array([as_text(value) or None for value in values])
    return pa.array(values)


def _with_values(table: pa.Table, position: int, values: list[object]) -> pa.Table:
    """Replace a column's values. It keeps its type if that can hold them."""
    field = table.field(position)
    if pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
        values = list(map(_as_tags, values))
    with suppress(pa.ArrowException, OverflowError):
        array = _array_like(table.column(position), values)
        if list(map(as_text, array.to_pylist())) == list(map(as_text, values)):
            return table.set_column(position, field, array)
    array = _array(values)
    table = table.set_column(position, field.with_type(array.type), array)
    return _without_pandas_type(table, field.name)


def _as_tags(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return [tag for tag in cell.split(", ") if tag]


def _array_like(column: pa.ChunkedArray, values: list[object]) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return pa.array(values, column.type)
    # Categories keep their order, and those that no row has.
    known = column.combine_chunks().dictionary.to_pylist()
    categories = [name for name in dict.fromkeys(known + values) if name is not None]
    codes = {name: code for code, name in enumerate(categories)}
    return pa.DictionaryArray.from_arrays(
        pa.array(map(codes.get, values), column.type.index_type),
        pa.array(categories, column.type.value_type),
        ordered=column.type.ordered,
    )


def _without_pandas_type(table: pa.Table, name: str) -> pa.Table:
    """Keep pandas from converting a column back to the type that it had."""
    about = table.schema.pandas_metadata
    if about is None:
        return table
    about["columns"] = [each for each in about["columns"] if each["name"] != name]
    metadata = table.schema.metadata | {b"pandas": json.dumps(about).encode()}
    return table.replace_schema_metadata(metadata)
