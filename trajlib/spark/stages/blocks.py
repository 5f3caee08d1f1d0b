"""Carries notes from the tasks that make them to those that sum them.

They travel in blocks, since Spark's own percentiles and sets would shuffle and box each value.
"""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from trajlib.fleet import summing
from trajlib.fleet.summing import UNTIMED, Note, Paces
from trajlib.spark.stages.shipping import BroadcastModel

BLOCKS = pa.schema([("kind", pa.string()), ("bucket", pa.int32()), ("block", pa.binary())])


def packed(notes: Iterable[Note]) -> Iterator[pa.Table]:
    """Give a row of BLOCKS for each note."""
    for note in notes:
        yield pa.table([[note.kind], [note.bucket], [pickle.dumps(note)]], schema=BLOCKS)


def unpacked(blocks: pa.Table | pa.RecordBatch) -> Iterator[Note]:
    """Undo `packed`."""
    return (pickle.loads(block.as_buffer()) for block in blocks["block"])


def collected(blocks: DataFrame, *kinds: str) -> list[Note]:
    """Bring the notes of some kinds, or of all, to the driver."""
    wanted = blocks.where(F.col("kind").isin(*kinds)) if kinds else blocks
    return [pickle.loads(block) for (block,) in wanted.select("block").collect()]


def in_buckets(blocks: DataFrame, paces: Paces, model: BroadcastModel, buckets: int) -> DataFrame:
    """Time the traversals, and give each bucket of the notes that make rows a task of its own."""
    final = blocks.where(F.col("kind").isin(*summing.SUMMED.values()))
    if paces:
        timing = partial(_time, blocks.sparkSession.sparkContext.broadcast(paces), model, buckets)
        untimed = blocks.where(F.col("kind") == UNTIMED)
        final = final.union(untimed.mapInArrow(timing, from_arrow_schema(BLOCKS)))
    return final.repartitionById(buckets, "bucket")


def _time(
    paces: Broadcast[Paces], model: BroadcastModel, buckets: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for block in packed(
            summing.timed(unpacked(batch), paces.value, model.setup.network, buckets)
        ):
            yield from block.to_batches()
