"""Takes the holdout from a feed's lowest ranks alone, before the stage that needs its scales."""

import pickle
from collections.abc import Callable, Collection, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trajlib.core.arrays import Records
from trajlib.fleet.holdout import RANKS, is_settled, sample_of
from trajlib.spark.stages.udfs import map_partitions

FIRST_TRY_BYTES = 2 << 20  # For each date.
WIDENING = 6
HIDDEN_BLOCKS = pa.schema([("block", pa.binary())])


def shuffled_once(rows: DataFrame) -> DataFrame:
    """Let several actions read one shuffle. Each would otherwise read the whole feed again."""
    spark = rows.sparkSession
    shuffled = rows._jdf.queryExecution().toRdd()
    return DataFrame(
        spark._jsparkSession.internalCreateDataFrame(shuffled, rows._jdf.schema(), False), spark
    )


def holdout_samples(
    rows: DataFrame,
    hold_out: Callable[[pa.Table], Records],
    days: Collection[int] | None,
    text_bytes: int,
) -> dict[int, Records]:
    """Give each day's sample, from shuffled rows with a `rank`. With no `days`, all are read."""
    share = FIRST_TRY_BYTES * len(days) / text_bytes if days else 1.0
    cores = rows.sparkSession.sparkContext.defaultParallelism
    while True:
        lowest = rows.where(F.col("rank") < share * RANKS).drop("rank")
        lowest = lowest.coalesce(cores) if share < 1 else lowest
        blocks = map_partitions(lowest, partial(_hidden_block, hold_out), HIDDEN_BLOCKS).collect()
        samples = sample_of([pickle.loads(block) for (block,) in blocks])
        if share >= 1 or all(is_settled(samples.get(day)) for day in days or ()):
            return samples
        share *= WIDENING


def _hidden_block(hold_out: Callable[[pa.Table], Records], rows: pa.Table) -> Iterator[pa.Table]:
    yield pa.table([[pickle.dumps(hold_out(rows))]], schema=HIDDEN_BLOCKS)
