"""The night's UDF stage. Only reports, and the notes for the summed tables, leave it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from trajlib.core.arrays import Records
from trajlib.fleet import summing
from trajlib.fleet.radius_scales import scales_by_day
from trajlib.fleet.summing import TALLY, Note
from trajlib.spark.feed.raw_rows import Parser, RawRows
from trajlib.spark.stages import blocks
from trajlib.spark.stages.blocks import BLOCKS
from trajlib.spark.stages.first_pass import holdout_samples, shuffled_once
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.udfs import map_partitions
from trajlib.warehouse.figures import Report
from trajlib.warehouse.night_task import NightPlan, NightTask, write_summed

# The driver sums up a smaller feed's notes sooner than Spark could start two more stages.
BYTES_FOR_THE_DRIVER = 8 << 20
REPORT = "report"


def run_night(
    rows: RawRows, partitions: int, text_bytes: int, plan: NightPlan, model: BroadcastModel
) -> Report:
    """Write every table's files, and give the sum of the tasks' reports."""
    total = Report()
    needs_first_pass = partitions > 1 and not model.is_trained
    shuffled = rows.shuffled(partitions, with_rank=needs_first_pass)
    if needs_first_pass:
        shuffled = shuffled_once(shuffled)
        hold_out = partial(_hold_out, rows.parser, plan, model)
        first_day, last_day = plan.window.days
        samples = holdout_samples(shuffled, hold_out, range(first_day, last_day + 1), text_bytes)
        total.hidden += samples.values()
        plan = plan._replace(scales=scales_by_day(samples))
    is_small = text_bytes <= BYTES_FOR_THE_DRIVER
    plan = plan._replace(buckets=1 if is_small else partitions)
    task = partial(night_task, rows.parser, plan, model)
    noted = map_partitions(shuffled.drop("rank"), task, BLOCKS, model)
    for report in (_sum_on_driver if is_small else _sum_in_tasks)(noted, plan, model):
        total.update(report)
    return total


def night_task(
    parser: Parser, plan: NightPlan, model: BroadcastModel, rows: pa.Table
) -> Iterator[pa.Table]:
    """Do one partition's work."""
    task = NightTask(plan, model.load())
    task.run(parser.fixes(rows))
    return blocks.packed([Note(REPORT, None, 0, task.report), *task.notes])


def _hold_out(parser: Parser, plan: NightPlan, model: BroadcastModel, rows: pa.Table) -> Records:
    return NightTask(plan, model.load()).hold_out_only(parser.fixes(rows))


def _reports(notes: Iterable[Note]) -> list[Report]:
    return [note.content for note in notes if note.kind == REPORT]


def _sum_on_driver(noted: DataFrame, plan: NightPlan, model: BroadcastModel) -> list[Report]:
    notes = blocks.collected(noted)
    network = model.setup.network
    others = [note for note in notes if note.kind != REPORT]
    final = summing.timed(others, summing.date_paces(others, network), network, 1)
    return [*_reports(notes), write_summed(plan, final, network)]


def _sum_in_tasks(noted: DataFrame, plan: NightPlan, model: BroadcastModel) -> list[Report]:
    with ExitStack() as cleanup:
        # Timing needs every task's tally first. What an executor loses meanwhile is made anew.
        noted = noted.persist(StorageLevel.DISK_ONLY)
        cleanup.callback(noted.unpersist)
        notes = blocks.collected(noted, REPORT, TALLY)
        paces = summing.date_paces(notes, model.setup.network)
        in_buckets = blocks.in_buckets(noted, paces, model, plan.buckets)
        summed = map_partitions(in_buckets, partial(_summing_task, plan, model), BLOCKS)
        return _reports([*notes, *blocks.collected(summed)])


def _summing_task(plan: NightPlan, model: BroadcastModel, bucket: pa.Table) -> Iterator[pa.Table]:
    report = write_summed(plan, blocks.unpacked(bucket), model.setup.network)
    return blocks.packed([Note(REPORT, None, 0, report)])
