"""Between Arrow's columns, which have nulls, and kernels' arrays, which have sentinels."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.core.arrays import Ints

type Column = pa.Array | pa.ChunkedArray

NO_ID = np.iinfo(np.int64).min  # Stands for a null id, as NaN does for a null measure.


def whole(column: Column) -> pa.Array:
    """Give a column in one piece."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def to_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    """Make a column from a kernel's array, in which NaN and NO_ID stand for null."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return whole(values).cast(kind)
    if kind == pa.int64() and (is_null := values == NO_ID).any():
        return pa.array(values, kind, mask=is_null)
    return pa.array(values, kind, from_pandas=values.dtype == np.float64)


def to_numpy(column: Column) -> Any:
    """Copy a column for a kernel. A read-only view would make numba compile it all over again."""
    return column.to_numpy(zero_copy_only=False).copy()


def encoded(column: Column) -> pa.DictionaryArray:
    """Give a column as codes into its distinct values, by hashing, which is faster than sorting."""
    if not len(column):  # Arrow would give no chunk at all.
        return pa.nulls(0, decoded(column).type).dictionary_encode()
    return whole(pc.dictionary_encode(column))


def decoded(column: Column) -> Column:
    """Undo `encoded`, if it was done."""
    is_encoded = pa.types.is_dictionary(column.type)
    return column.cast(column.type.value_type) if is_encoded else column


def codes_of(column: Column) -> Ints:
    """Give equal values one small number, and nulls -1."""
    return encoded(column).indices.fill_null(-1).to_numpy().astype(np.int64)


def factorize(values: Ints) -> tuple[Ints, Ints]:
    """Give codes into the distinct values, and those values."""
    coded = encoded(pa.array(values))
    return coded.indices.to_numpy().astype(np.int64), coded.dictionary.to_numpy()


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Add columns to a table, or replace them."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
