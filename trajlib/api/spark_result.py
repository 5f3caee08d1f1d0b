"""What the Python API returns for a Spark DataFrame: the job's tables as Spark DataFrames."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import TimestampType

from trajlib.api.calls import Call, check_values
from trajlib.api.result import SAMPLE_KEYS, sample_rows, without_the_jobs
from trajlib.config.city import TASKS_PER_GPU
from trajlib.core import tables
from trajlib.core.arrays import Records
from trajlib.core.columns import with_columns
from trajlib.core.reasons import REASON_NAMES
from trajlib.feeds.fixes import parse_fixes
from trajlib.fleet.radius_scales import RadiusScales, scales_by_day
from trajlib.fleet.summing import SUMMED, TALLY, Summing, date_paces, summed_tables
from trajlib.fleet.trip_finding import find_trips
from trajlib.recovery.interface import ModelSetup
from trajlib.spark.feed.opening import in_order_if_need_be
from trajlib.spark.feed.raw_rows import RawRows, in_plain_types, partitions_for
from trajlib.spark.session import gpus
from trajlib.spark.stages import blocks
from trajlib.spark.stages.first_pass import holdout_samples
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.udfs import map_partitions

SAMPLES = pa.schema(
    [
        *((name, tables.POINTS.field(name).type) for name in SAMPLE_KEYS),
        *(("sample", tables.LONG), ("lon", tables.DOUBLE), ("lat", tables.DOUBLE)),
    ]
)
ROWS_CHECKED = 1000
BYTES_PER_ROW = 60
USERS = "user_"  # Begins the names under which the input's own columns travel.


class SparkResult:
    """Recovered trips, with the rows that pandas would get.

    As with any Spark DataFrame, each action does the work again unless the frame is cached.
    """

    def __init__(self, call: Call, fixes: DataFrame, device: str) -> None:
        spark = fixes.sparkSession
        self._names = fixes.columns
        own = fixes.toDF(*(f"{USERS}{i}" for i in range(len(self._names))))
        roles = {
            role: F.col(f"{USERS}{self._names.index(name)}")
            for name, role in call.roles(self._names)
        }
        if fixes.schema["time"].dataType == TimestampType():
            # A pandas UDF would get it as a clock's reading in the session's own zone.
            roles["time"] = F.unix_micros(roles["time"])
            call = dataclasses.replace(call, feed=call.feed._replace(time_format="epoch_us"))
        place = (F.lit("").alias("source_file"), F.monotonically_increasing_id().alias("position"))
        rows = own.withColumns(roles).select("*", *place)
        floats = [name for name, kind in rows.dtypes if kind in ("float", "double")]
        rows = in_plain_types(rows, kept=[*own.columns, *floats])
        first = rows.drop(*own.columns).limit(ROWS_CHECKED).toArrow()
        check_values(first, parse_fixes(first, call.feed), has_zone=call.has_zone)
        self._raw = in_order_if_need_be(RawRows([rows], call.feed), None)
        call.choice.check_map(call.setup.network)
        placement = gpus.place(spark, device, TASKS_PER_GPU, call.choice)
        self._model = BroadcastModel.of(spark, call.choice, call.setup, placement)
        self._summing = call.summing
        self._scales_radii = call.scales_radii
        # The network and the weights travel in the broadcast, and not with every task.
        self._call = dataclasses.replace(
            call,
            choice=call.choice._replace(stored=None, off_map=None),
            setup=ModelSetup(None, timezone=call.setup.timezone),
            feed=self._raw.rules,
        )

    @cached_property
    def _partitions(self) -> int:
        (rows,) = self._raw.variants
        cores = rows.sparkSession.sparkContext.defaultParallelism
        return partitions_for(rows.count() * BYTES_PER_ROW, cores)

    def _shuffled(self, *, with_rank: bool = False) -> DataFrame:
        rows = self._raw.shuffled(self._partitions, with_rank=with_rank)
        return rows.drop(*(name for name in rows.columns if name.startswith(USERS)))

    @cached_property
    def _scales(self) -> dict[int, RadiusScales] | None:
        if not self._scales_radii or self._partitions == 1:
            return None
        hold_out = partial(_hold_out, self._call, self._model)
        return scales_by_day(holdout_samples(self._shuffled(with_rank=True), hold_out, None, 0))

    def _stage(self, table: str, schema: pa.Schema | None = None) -> DataFrame:
        scales = self._scales if table == "points" else {}
        task = partial(_table_task, self._call, self._model, table, self._partitions, scales)
        return map_partitions(
            self._shuffled(), task, schema or without_the_jobs(table), self._model
        )

    @cached_property
    def points(self) -> DataFrame:
        """A row for each kept fix and each inferred point."""
        return self._stage("points")

    @cached_property
    def traversals(self) -> DataFrame:
        """A row for each edge driven."""
        return self._stage("traversals")

    @cached_property
    def trips(self) -> DataFrame:
        """A row for each trip."""
        return self._stage("trips")

    @cached_property
    def samples(self) -> DataFrame:
        """A row for each of `points` in each `sample` that was asked for, counted from 0."""
        return self._stage("samples", SAMPLES)

    @cached_property
    def edge_speeds(self) -> DataFrame:
        """A row for each edge and local hour in which it was driven."""
        return self._summed("edge_speeds")

    @cached_property
    def map_issues(self) -> DataFrame:
        """A row for each date and place where several vehicles contradict the map."""
        return self._summed("map_issues")

    @cached_property
    def stays(self) -> DataFrame:
        """A row for each wait of a vehicle."""
        return self._summed("stays")

    @cached_property
    def vehicle_days(self) -> DataFrame:
        """A row for each vehicle and date on which it was heard."""
        return self._summed("vehicle_days")

    def _summed(self, table: str) -> DataFrame:
        noted = self._stage(table, blocks.BLOCKS)
        tallies = blocks.collected(noted, TALLY) if table == "edge_speeds" else []
        paces = date_paces(tallies, self._model.setup.network)
        in_buckets = blocks.in_buckets(noted, paces, self._model, self._partitions)
        task = partial(_summing_task, self._model, self._summing, table)
        return map_partitions(in_buckets, task, without_the_jobs(table))

    @cached_property
    def rejects(self) -> DataFrame:
        """The input rows that were not used, as they came, with a `reason`."""
        rows = self._raw.shuffled(self._partitions)
        given = to_arrow_schema(rows.schema, timezone="UTC")
        fields = [field for field in given if field.name.startswith(USERS)]
        schema = pa.schema([*fields, ("reason", tables.TEXT)])
        rejects = map_partitions(rows, partial(_rejects_task, self._call), schema)
        return rejects.toDF(*self._names, "reason")


def _in_worker(call: Call, model: BroadcastModel) -> Call:
    choice, setup = model.broadcast.value
    return dataclasses.replace(call, choice=choice, setup=setup)


def _hold_out(call: Call, model: BroadcastModel, rows: pa.Table) -> Records:
    call = _in_worker(call, model)
    return call.hold_out(call.find(parse_fixes(rows, call.feed)), model.load())


def _table_task(
    call: Call,
    model: BroadcastModel,
    table: str,
    buckets: int,
    scales: dict[int, RadiusScales] | None,
    rows: pa.Table,
) -> Iterator[pa.Table]:
    outcome = _in_worker(call, model).run(parse_fixes(rows, call.feed), model.load(), scales)
    if table in SUMMED:
        yield from blocks.packed(outcome.notes(table, buckets))
    else:
        yield sample_rows(outcome) if table == "samples" else getattr(outcome.rows, table)


def _summing_task(
    model: BroadcastModel, summing: Summing, table: str, bucket: pa.Table
) -> Iterator[pa.Table]:
    made = summed_tables(blocks.unpacked(bucket), summing, model.setup.network)
    return (rows for name, rows in made if name == table)


def _rejects_task(call: Call, rows: pa.Table) -> Iterator[pa.Table]:
    reason = find_trips(parse_fixes(rows, call.feed), call.trip_rules).reason
    refused = np.flatnonzero(reason)
    yield with_columns(rows.take(refused), reason=pa.array(REASON_NAMES).take(reason[refused]))
