"""Prepares the history: the nightly cleaning and match, then thinning and RCP, into Delta."""

import datetime
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from trajlib.config.city import Config, TrainingConfig
from trajlib.core.errors import DataError
from trajlib.core.storage import for_spark
from trajlib.learning import history_tables, prepared
from trajlib.learning.registry import Choice
from trajlib.roads.sources import configured_roads
from trajlib.spark.jobs.job_session import broadcast
from trajlib.spark.session import progress
from trajlib.spark.session.failures import explained
from trajlib.spark.session.start import start_spark
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.trips import read_all_trips

log = logging.getLogger(__name__)

# Training holds one row group at a time, and shuffles by it.
ROW_GROUP_BYTES = 8 << 20
# RCP lists thousands of edges for a trip, so its batches must be small.
TRIPS_AT_A_TIME = 200


def prepare_history(config: Config) -> prepared.History:
    """Write the tables `dense` and `sparse` afresh."""
    source = prepared.history_feed(config)
    spark = start_spark(config.spark)
    with explained(), progress.shown(spark), ExitStack() as cleanup:
        network = configured_roads(config.roads)
        # Taken first, so that a file that is replaced while it is being read is noticed later.
        fingerprint = prepared.fingerprint(config, network)
        log.info("Cleaning the history")
        days = prepared.history_days(config)
        trips, rejected = read_all_trips(spark, config, source, cleanup, days)
        trips = _with_split(_sample(trips, config.training.most_trips), config.training)
        facts: dict[str, Any] = {
            "fingerprint": fingerprint,
            "rejected": rejected,
        }
        facts |= _describe_splits(trips)
        choice = Choice("hmm" if network else "linear")
        matcher = broadcast(spark, config, choice, network).until(cleanup)
        kept, training = source.keep, config.training

        def match(rows: pa.RecordBatch, loaded: Any) -> pa.RecordBatch:
            return history_tables.dense_rows(rows, loaded.model, loaded.roads, kept)

        def thin(rows: pa.RecordBatch, loaded: Any) -> pa.RecordBatch:
            roads = loaded.setup.network, loaded.roads
            return history_tables.sparse_rows(rows, loaded.model, *roads, kept, training)

        log.info(
            "Matching %s trips",
            f"{sum(facts[split]['trips'] for split in history_tables.SPLITS):,}",
        )
        dense = _stage(
            trips, matcher, match, history_tables.schema(history_tables.DENSE_FIELDS, kept)
        )
        _write(dense, prepared.location(config, "dense"), facts)
        log.info("Thinning them, matching what is left, and computing RCP")
        dense = spark.read.format("delta").load(for_spark(prepared.location(config, "dense")))
        sparse = _stage(
            dense, matcher, thin, history_tables.schema(history_tables.SPARSE_FIELDS, kept)
        )
        _write(sparse, prepared.location(config, "sparse"), facts)
    return prepared.History(config, network, facts)


def _sample(trips: DataFrame, most: int) -> DataFrame:
    """Keep about so many trips, chosen by their own ids and times."""
    if (count := trips.count()) <= most:
        return trips
    lot = F.pmod(F.xxhash64("trip_id", F.col("times_us")[0]), F.lit(count))
    return trips.where(lot < most)


def _with_split(trips: DataFrame, training: TrainingConfig) -> DataFrame:
    """Hold back the latest trips for testing, and those before them for validation."""
    start_us = F.col("times_us")[0]
    shares = [1 - training.test_share - training.validation_share, 1 - training.test_share]
    ((train_end_us, validation_end_us),) = trips.select(F.percentile(start_us, shares)).collect()[0]
    split = F.when(start_us <= train_end_us, "train").when(
        start_us <= validation_end_us, "validation"
    )
    return trips.withColumn("split", split.otherwise("test"))


def _describe_splits(trips: DataFrame) -> dict[str, Any]:
    def iso(time_us: int) -> str:
        return datetime.datetime.fromtimestamp(time_us // 10**6, datetime.UTC).isoformat()

    start_us = F.col("times_us")[0]
    figures = (F.count("*"), F.sum(F.size("times_us")), F.min(start_us), F.max(start_us))
    splits = {
        split: {"trips": count, "fixes": fixes, "first_start": iso(first), "last_start": iso(last)}
        for split, count, fixes, first, last in trips.groupBy("split").agg(*figures).collect()
    }
    if len(splits) < len(history_tables.SPLITS):
        raise DataError(
            "The history has too few trips to hold any back for validation and testing."
        )
    return splits


def _stage(
    rows: DataFrame,
    matcher: BroadcastModel,
    convert: Callable[[pa.RecordBatch, Any], pa.RecordBatch],
    schema: pa.Schema,
) -> DataFrame:
    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        loaded = matcher.load()
        for batch in batches:
            for start in range(0, len(batch), TRIPS_AT_A_TIME):
                yield convert(batch[start : start + TRIPS_AT_A_TIME], loaded)

    return rows.mapInArrow(task, from_arrow_schema(schema))


def _write(rows: DataFrame, location: str, facts: dict[str, Any]) -> None:
    options = {"parquet.block.size": ROW_GROUP_BYTES, "delta.dataSkippingNumIndexedCols": 0}
    writer = rows.write.format("delta").mode("overwrite").partitionBy("split")
    writer.options(overwriteSchema=True, userMetadata=json.dumps(facts), **options).save(
        for_spark(location)
    )
