"""The evaluation job: scores a model on held-back history, or on a dense file of the user's."""

import datetime
import functools
import logging
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trajlib.config.city import Config
from trajlib.config.feed import Columns, FeedConfig
from trajlib.core import packed
from trajlib.core.errors import DataError
from trajlib.core.storage import for_spark
from trajlib.learning import prepared
from trajlib.learning.comparison import Case, Comparison, Tallies
from trajlib.learning.metrics import Tally
from trajlib.learning.registry import Choice, configured_model
from trajlib.roads.network import Network
from trajlib.roads.sources import configured_roads
from trajlib.spark.feed.filing import DatedFeed
from trajlib.spark.jobs.history import prepare_history
from trajlib.spark.jobs.job_session import broadcast, session_for
from trajlib.spark.session import progress
from trajlib.spark.session.failures import explained
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.trips import read_all_trips

log = logging.getLogger(__name__)

FEED_CASE = "feed"
PREPARED_CASE = "prepared"
USUAL_CASES = [*(Case("random", n) for n in (2, 8, 16)), Case("uniform", 8), Case("block", 8)]
TRIPS_AT_A_TIME = 1000
PLAIN_COLUMNS = Columns(trip="trip_id", time="time", lon="lon", lat="lat")


def evaluate_model(
    config: Config, cases: Sequence[Case], dense: str | None, sparse: str | None, most_trips: int
) -> list[dict[str, Any]]:
    """Give a row of figures for each case and method.

    With `sparse`, the one case is that feed. Otherwise the dense trips are thinned by each case.
    No cases mean the usual ones, and the held-back history's own thinning.
    """
    choice = configured_model(config)
    given_case = PREPARED_CASE if dense is None and not cases else None
    cases = cases or USUAL_CASES
    with explained(), ExitStack() as cleanup:
        spark = session_for(config, datetime.date.today(), with_delta=True)
        network = configured_roads(config.roads)
        choice.check_map(network)
        if dense is None:
            source = prepared.history_feed(config)
            trips = _held_back(spark, config, network, choice)
        else:
            source = _layout_of(spark, config, dense)
            trips, _ = read_all_trips(spark, config, source, cleanup)
            trips = trips.withColumnsRenamed(
                {name: f"dense_{name}" for name, _ in packed.FIX_FIELDS}
            )
        if sparse is not None:
            is_named = "trip" in source.ids and "trip" in config.feed.ids
            source = config.feed.model_copy(update={"path": sparse})
            cases = ()
            given_case = FEED_CASE
            sparse_trips, _ = read_all_trips(spark, config, source, cleanup)
            trips = _paired(sparse_trips, trips, is_named=is_named)
        choice.check_columns(source.keep, "the `keep` of the trips that are scored")
        sample = trips.orderBy(F.xxhash64("trip_id", F.col("dense_times_us")[0])).limit(most_trips)
        model = broadcast(spark, config, choice, network).until(cleanup)
        log.info("Scoring %s and the baselines", _name(choice))
        cleanup.enter_context(progress.shown(spark))
        task = functools.partial(_score_task, model, _name(choice), cases, given_case, source.keep)
        parts = sample.repartition(spark.sparkContext.defaultParallelism).mapInArrow(
            task, "sums binary", profile=model.placement.profile(spark)
        )
        totals: Tallies = defaultdict(Tally)
        for (sums,) in parts.collect():
            for key, tally in pickle.loads(sums).items():
                totals[key].merge(tally)
    if not totals:
        raise DataError("No sparse trip has a dense one with its id at the same time.")
    return [_row(case, method, totals) for case, method in totals]


def _name(choice: Choice) -> str:
    name = choice.version if choice.stored else choice.name
    return f"{name}+{_name(choice.off_map)}" if choice.off_map else name


def _row(case: str, method: str, totals: Tallies) -> dict[str, Any]:
    figures = totals[case, method].figures()
    linear_m = totals[case, "linear"].figures().get("hidden_mean_m")
    ratio = {"mean_vs_linear": round(figures["hidden_mean_m"] / linear_m, 4)} if linear_m else {}
    return {"case": case, "method": method} | ratio | figures


def _held_back(
    spark: SparkSession, config: Config, network: Network | None, choice: Choice
) -> DataFrame:
    if prepared.History.open(config, network) is None:
        prepare_history(config)
    trips = spark.read.format("delta").load(for_spark(prepared.location(config, "sparse")))
    trips = trips.where(F.col("split") == "test").select(
        *(name for name, _ in packed.context_fields(prepared.history_feed(config).keep)),
        *(name for name, _ in packed.FIX_FIELDS),
        *(F.col("labels")[name].alias(f"dense_{name}") for name, _ in packed.FIX_FIELDS),
    )
    if choice.stored is None:
        return trips
    # The splits move when the history or its shares change; the model's own record does not.
    seen_until = F.lit(choice.stored.info["history"]["validation"]["last_start"]).cast("timestamp")
    trips = trips.where(F.col("times_us")[0] >= F.unix_micros(seen_until) + 10**6)
    if trips.isEmpty():
        raise DataError(
            f"{choice.version} has seen all of this history. Name newer trips with --dense."
        )
    return trips


def _layout_of(spark: SparkSession, config: Config, path: str) -> FeedConfig:
    """Find which of the layouts that the config knows a dense file is in."""
    layouts = [
        feed.model_copy(update={"path": path}) for feed in (config.feed, config.history) if feed
    ]
    plain = FeedConfig(path=path, columns=PLAIN_COLUMNS)
    for layout in layouts:
        try:
            DatedFeed(spark, layout, {}).part_at(path).read()
        except DataError:
            continue
        return layout
    return plain


def _paired(sparse: DataFrame, dense: DataFrame, *, is_named: bool) -> DataFrame:
    """Give each sparse trip the dense trips of its id, or else of its vehicle, that it overlaps."""
    dense = dense.select(
        *(F.col(name).alias(f"dense_{name}") for name in ("trip_id", "vehicle_id")),
        *(f"dense_{name}" for name, _ in packed.FIX_FIELDS),
    )
    same_vehicle = F.col("vehicle_id") == F.col("dense_vehicle_id")
    same_trip = (F.col("trip_id") == F.col("dense_trip_id")) & F.coalesce(same_vehicle, F.lit(True))
    overlaps = F.least(*map(F.array_max, ("times_us", "dense_times_us"))) > F.greatest(
        *map(F.array_min, ("times_us", "dense_times_us"))
    )
    return sparse.join(dense, (same_trip if is_named else same_vehicle) & overlaps, "inner")


def _score_task(
    model: BroadcastModel,
    name: str,
    cases: Sequence[Case],
    given_case: str | None,
    kept: Sequence[str],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    loaded = model.load()
    comparison = Comparison(loaded.setup, name, loaded.model)
    for batch in batches:
        for start in range(0, len(batch), TRIPS_AT_A_TIME):
            rows = batch[start : start + TRIPS_AT_A_TIME]
            dense = packed.unpack_trips(rows, "dense_")
            context = packed.unpack_context(rows, kept)
            for case in cases:
                comparison.add(str(case), case.of(dense), dense, context)
            if given_case:  # The rows have sparse fixes of their own.
                comparison.add(given_case, packed.unpack_trips(rows), dense, context)
    yield pa.record_batch({"sums": [pickle.dumps(comparison.tallies)]})
