"""Says how far Spark has got, while a stage takes long."""

import contextlib
import logging
import threading
from collections.abc import Iterator

from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

EVERY_S = 15.0


@contextlib.contextmanager
def shown(spark: SparkSession) -> Iterator[None]:
    """Log a line now and then, which suits a terminal and a scheduler's log alike."""
    tracker = spark.sparkContext.statusTracker()
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(EVERY_S):
            # If Spark has died, the job itself will say so.
            with contextlib.suppress(Exception):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                if (tasks := sum(stage.numTasks for stage in stages)) > 1:
                    done = sum(stage.numCompletedTasks for stage in stages)
                    log.info("  %d of %d tasks done", done, tasks)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
