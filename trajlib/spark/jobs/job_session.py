"""The session and the broadcast model that a city's config asks for."""

import contextlib
import datetime
import threading

from pyspark.sql import SparkSession

from trajlib.config.city import Config
from trajlib.core.clocks import DAY
from trajlib.spark.session import gpus
from trajlib.spark.session.start import start_spark, submitted_settings
lazy from trajlib.learning.registry import Choice, configured_model
lazy from trajlib.recovery.interface import ModelSetup
lazy from trajlib.roads.network import Network
lazy from trajlib.spark.stages.shipping import BroadcastModel


def session_for(config: Config, date: datetime.date, *, with_delta: bool = False) -> SparkSession:
    """Start Spark, which needs none of the slow imports.

    Delta's SQL, which is slow to start, is left out unless it is asked for, the feed is Delta near
    `date`, the tables are to be registered, or the city may have `unescaped_files`.
    """
    with_delta = with_delta or config.catalog is not None or not config.city.isascii()
    near = {config.feed.path_for(date - days * DAY) for days in range(3)}
    with_delta = with_delta or any(map(config.feed.is_delta_at, near))
    settings = dict(config.spark)
    share = gpus.task_share(submitted_settings() | settings, config.tasks_per_gpu)
    if share and config.device != "cpu" and configured_model(config).is_trained:
        settings |= share
    return start_spark(settings, with_delta=with_delta)


def start_session_meanwhile(config: Config, date: datetime.date) -> None:
    """Let Java start the session while Python imports the job, which then waits for it."""

    def start() -> None:
        with contextlib.suppress(Exception):  # The job's own attempt will report it.
            session_for(config, date)

    threading.Thread(target=start).start()


def broadcast(
    spark: SparkSession, config: Config, choice: Choice, network: Network | None
) -> BroadcastModel:
    """Send a model on its way to the workers."""
    setup = ModelSetup(network, config.matching.tuning, config.timezone)
    placement = gpus.place(spark, config.device, config.tasks_per_gpu, choice)
    return BroadcastModel.of(spark, choice, setup, placement)
