"""Runs a function on each whole partition: in a pandas UDF for a trained model, else in Arrow's."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
lazy import pandas as pd

from trajlib.spark.stages.shipping import BroadcastModel

type Task = Callable[[pa.Table], Iterable[pa.Table]]

WITH_NULLS = {pa.int64(): "Int64", pa.int32(): "Int32"}
# A null would make pandas convert an integer column to floats.
NULL_MICROSECONDS = -(2**63)


def map_partitions(
    rows: DataFrame, task: Task, schema: pa.Schema, model: BroadcastModel | None = None
) -> DataFrame:
    """Give the rows that `task` makes of each partition that has any."""
    if model is None or not model.is_trained:
        return rows.mapInArrow(partial(run_on_batches, task, schema), from_arrow_schema(schema))
    given = to_arrow_schema(rows.schema, timezone="UTC")
    # Spark converts timestamps to pandas in nanoseconds, which fails outside 1677 to 2262.
    timestamps = [field for field in given if pa.types.is_timestamp(field.type)]
    rows = rows.withColumns({field.name: _to_microseconds(field) for field in timestamps})
    return rows.mapInPandas(
        partial(run_on_frames, task, given, schema),
        from_arrow_schema(schema),
        profile=model.placement.profile(rows.sparkSession),
    )


def _to_microseconds(field: pa.Field) -> Column:
    """Return a timestamp column as microseconds since 1970, whatever the session's time zone."""
    column = F.col(f"`{field.name}`")
    if field.type.tz:
        microseconds = F.unix_micros(column)
    else:
        microseconds = F.timestamp_diff("MICROSECOND", F.expr("TIMESTAMP_NTZ'1970-01-01'"), column)
    return F.coalesce(microseconds, F.lit(NULL_MICROSECONDS))


def _to_table(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """Convert the input of a pandas UDF to `schema`, undoing `_to_microseconds`."""
    columns = []
    for field in schema:
        if pa.types.is_timestamp(field.type):
            microseconds = pa.array(frame[field.name], pa.int64())
            is_null = pc.equal(microseconds, NULL_MICROSECONDS)
            columns.append(pc.if_else(is_null, None, microseconds).cast(field.type))
        else:
            columns.append(pa.array(frame[field.name], field.type, from_pandas=True))
    return pa.table(columns, schema=schema)


def run_on_batches(
    task: Task, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Be the Arrow UDF."""
    if held := list(batches):
        rows = pa.Table.from_batches(held)
        del held
        for made in task(rows):
            yield from made.select(schema.names).cast(schema).to_batches()


def run_on_frames(
    task: Task, given: pa.Schema, schema: pa.Schema, frames: Iterable[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Be the pandas UDF: the same work as `run_on_batches`."""
    batches = (batch for frame in frames for batch in _to_table(frame, given).to_batches())
    for batch in run_on_batches(task, schema, batches):
        # A float would spoil a 64-bit id that has a null beside it.
        yield batch.to_pandas(types_mapper=_with_nulls)


def _with_nulls(kind: pa.DataType) -> object:
    return pd.api.types.pandas_dtype(WITH_NULLS[kind]) if kind in WITH_NULLS else None
