"""Has a local worker load its code and its model while the driver opens the feed."""

import contextlib
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from trajlib.config.kernel_settings import Rules
from trajlib.core.clocks import US_PER_S
from trajlib.feeds.fixes import FeedRules, parse_fixes
from trajlib.fleet import pipeline
from trajlib.fleet.trip_finding import TripRules, find_trips
from trajlib.recovery.baselines import Hmm, Linear
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer
from trajlib.spark.session.start import is_local
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.udfs import map_partitions

NOTHING = pa.schema([("id", pa.int64())])
ANY_TRIP = {"trip": ["t", "t"], "time": ["2000-01-01T00:00Z", "2000-01-01T00:01Z"]}
ANY_TRIP |= {"lon": ["1", "1.001"], "lat": ["1", "1"]}


def start_a_worker(spark: SparkSession, model: BroadcastModel) -> None:
    """Run an empty task. Spark keeps its Python process for the next."""
    if is_local(spark):
        # Whatever fails here fails again in the real stage, which reports it.
        with contextlib.suppress(Py4JError, PySparkException):
            one_task = spark.range(1, numPartitions=1)
            map_partitions(one_task, partial(_rehearse, model), NOTHING, model).collect()


def _rehearse(model: BroadcastModel, _: pa.Table) -> Iterator[pa.Table]:
    """Load the kernels, by using them. No other model than `hmm` is shown a made-up trip."""
    recoverer = model.load()
    if type(recoverer.model) is not Hmm:
        recoverer = Recoverer(Linear(recoverer.setup), recoverer.setup)
    fixes = parse_fixes(pa.table(ANY_TRIP), FeedRules(True, "UTC"))
    found = find_trips(fixes, TripRules(Rules(), "UTC", True))
    queries = on_grid(found.batch.trips, US_PER_S)
    rows = pipeline.recover_trips(pipeline.Work(recoverer, (), {}), found.batch, queries)
    if recoverer.setup.network is not None:
        rows.untimed()
    yield pa.table([[len(rows.trips)]], schema=NOTHING)
