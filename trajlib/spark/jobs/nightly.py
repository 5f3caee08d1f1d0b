"""The nightly job: runs the stage, checks each date, commits, and records how each went."""

import contextlib
import datetime
import itertools
import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from trajlib.cleaning.dates import Window
from trajlib.config.city import Config
from trajlib.core import tables
from trajlib.core.clocks import EPOCH, MICROSECOND, US_PER_S
from trajlib.fleet.areas import read_polygons
from trajlib.fleet.holdout import sample_of
from trajlib.fleet.radius_scales import holdout_figures
from trajlib.learning.registry import check_against_last_run, configured_model
from trajlib.roads.network import Network
from trajlib.roads.sources import configured_roads
from trajlib.spark.feed.filing import input_files
from trajlib.spark.feed.opening import Feed, in_order_if_need_be, open_feed, past_broken_files
from trajlib.spark.feed.raw_rows import partitions_for
from trajlib.spark.jobs import catalog
from trajlib.spark.jobs.job_session import broadcast, session_for
from trajlib.spark.jobs.unescaped_files import clear_dates
from trajlib.spark.session import progress
from trajlib.spark.session.failures import explained
from trajlib.spark.stages.head_start import start_a_worker
from trajlib.spark.stages.night import run_night
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.trips import trip_rules
from trajlib.warehouse import ledger
from trajlib.warehouse.checks.departures import departures, losing_to_hmm
from trajlib.warehouse.checks.feed import check_feed, mark_provisional
from trajlib.warehouse.checks.recovery import check_recovery
from trajlib.warehouse.checks.volume import check_volume, with_raw_length
from trajlib.warehouse.data_files import Destination
from trajlib.warehouse.day import Day
from trajlib.warehouse.figures import Report
from trajlib.warehouse.ledger import RunRow
from trajlib.warehouse.night_task import NightPlan
from trajlib.warehouse.writer import Writer

log = logging.getLogger(__name__)

DATED_TABLES = [name for name, table in tables.WAREHOUSE.items() if table.is_partitioned]


def consecutive(dates: Sequence[datetime.date]) -> Iterator[list[datetime.date]]:
    """Cut rising dates into ranges."""
    for _, numbered in itertools.groupby(enumerate(dates), lambda x: x[1].toordinal() - x[0]):
        yield [date for _, date in numbered]


def input_settings(config: Config) -> str:
    """Spell out the settings whose change may mend a date that has failed."""
    return config.model_dump_json(include={"feed", "roads", "cleaning", "checks", "service_area"})


def recover_city(
    config: Config, dates: Sequence[datetime.date], *, force: bool = False
) -> Iterator[RunRow]:
    """Recover rising dates, with one run for each consecutive range; give their rows of `runs`.

    A date that is unfit to write is recorded as failed and left as it was; the others go on.
    """
    failure = None
    for some in consecutive(dates):
        with explained():
            run = Run(config, some, force=force)
        try:
            with explained():
                run.execute()
        except Exception as error:
            failure = failure or error
            for day in run.days:
                day.error = day.error or str(error)
                day.input_files = None  # The feed may be sound, so the date is always tried again.
            with contextlib.suppress(Exception):  # The cause matters more than its record.
                yield from run.settle()
        else:
            with explained():
                yield from run.settle()
    if failure:
        raise failure


class Run:
    """One command's work on a range of dates."""

    def __init__(self, config: Config, dates: Sequence[datetime.date], *, force: bool) -> None:
        self._stage_began = time.perf_counter()
        self.config = config
        self.days = [Day(date, force) for date in dates]
        self.window = Window(dates[0], dates[-1], config.timezone, config.cleaning.off_duty_s)
        self.choice = configured_model(config)
        self.choice.check_columns(config.feed.keep, "feed.keep")
        self.latest = ledger.LatestRuns(config.warehouse, config.city)
        whole = filter(ledger.is_whole, self.latest.now().values())
        last_whole = max(whole, key=ledger.claimed_at, default={})
        check_against_last_run(config, self.choice, last_whole.get("model_version"))
        self.started_at = datetime.datetime.now(datetime.UTC)
        self.run_id = f"{self.started_at:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
        self.writer = Writer(Destination(config.warehouse, config.city, self.run_id))
        self.report = Report()
        self.seconds: Counter[str] = Counter()
        self.network: Network | None = None
        self.spark = session_for(config, dates[-1])

    @property
    def good_days(self) -> list[Day]:
        """The dates that nothing has failed so far."""
        return [day for day in self.days if day.error is None]

    @property
    def constants(self) -> dict[str, str | None]:
        """The values that every row of this run shares."""
        network_id = self.network.network_id if self.network else None
        return {"model": self.choice.name, "run_id": self.run_id, "network_id": network_id}

    def execute(self) -> None:
        """Write the files, check the dates, and commit those that pass."""
        config = self.config
        self.writer.open("runs")  # A warehouse that cannot be written is found out at once.
        self.network = configured_roads(config.roads)
        self.choice.check_map(self.network)
        if config.catalog:
            catalog.make_schema(self.spark, config.catalog)
        with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(2) as background:
            edges_written = background.submit(self.writer.add_network, self.network)
            model = broadcast(self.spark, config, self.choice, self.network).until(cleanup)
            worker = background.submit(start_a_worker, self.spark, model)
            cleanup.enter_context(progress.shown(self.spark))
            self._end_stage({"setup_s": 1})
            log.info("Reading, cleaning and recovering the feed with %s", self.choice.version)
            feed = past_broken_files(partial(self._run_stage, model, worker))
            self._end_stage(self.report.seconds or {"clean_s": 1})
            edges_written.result()
        latest = self.latest.now()
        self._check(feed, latest)
        if self.good_days:
            log.info("Committing %s trips", f"{sum(day.trips for day in self.good_days):,}")
            self.writer.check_files(self.report.files)
            self._claim(latest)
            for table in DATED_TABLES:
                rerun = [day.date for day in self.good_days if day.date in latest]
                clear_dates(self.spark, self.writer.location(table), config.city, rerun)
                self.writer.replace_dates(table, self.report.files, self._still_claimed)
            self._still_claimed()
        self._end_stage({"write_s": 1})

    def _run_stage(
        self, model: BroadcastModel, worker: Future[None], unreadable: Mapping[str, str]
    ) -> Feed:
        config = self.config
        feed = open_feed(self.spark, config.feed, config.timezone, self.window, unreadable)
        plan = NightPlan(
            window=self.window,
            trip_rules=trip_rules(config, config.feed),
            step_us=round(config.step_s * US_PER_S),
            kept=self.writer.keep(feed.kept_types),
            context_names=config.feed.keep,
            zones=read_polygons(config.zones),
            destination=self.writer.destination,
            constants=self.constants,
        )
        cores = self.spark.sparkContext.defaultParallelism
        partitions = config.partitions or partitions_for(feed.text_bytes, cores)
        rows = in_order_if_need_be(feed.needed, self.window)
        worker.result()
        self.report = run_night(rows, partitions, feed.text_bytes, plan, model)
        return feed

    def _check(self, feed: Feed, latest: dict[datetime.date, RunRow]) -> None:
        config, report = self.config, self.report
        samples = sample_of(report.hidden)
        for day in self.days:
            day.figures = report.dates[day.date]
            sample = samples.get((day.date - EPOCH).days)
            day.holdout = holdout_figures(sample, is_scaled=not self.choice.is_trained)
            day.input_files = input_files(feed.parts, day.date, input_settings(config))
            day.input_fingerprint = report.digests.fingerprint(
                day.date, config.timezone, day.figures.last_fix_us
            )
        check_feed(config.checks, feed.delivery, self.days, report.dates[None])
        mark_provisional(feed.delivery, self.days, report.last_heard_us, config.timezone)
        has_map = self.network is not None
        for day in self.good_days:
            is_matched = has_map and self.choice.needs_roads
            check_recovery(
                config.checks, day, config.timezone, has_map=has_map, is_matched=is_matched
            )
        for day in self.good_days:
            if day.date in latest:
                latest[day.date] = with_raw_length(config.warehouse, latest[day.date])
            check_volume(config.checks, feed.delivery, day, latest)
        # Earlier dates of a range count as they would if the dates were run one by one.
        nights = ledger.whole_nights(latest)
        for day in self.good_days:
            nights[day.date] = self.constants | day.as_row(unfiled=0)
            day.warnings += departures(nights[day.date], nights)
            day.warnings += losing_to_hmm(nights[day.date], self.choice.version)

    def _claim(self, latest: Mapping[datetime.date, RunRow]) -> None:
        # Later than any earlier claim, even one from a machine whose clock is ahead.
        earlier = (ledger.claimed_at(run) + MICROSECOND for run in latest.values())
        claimed_at = max([datetime.datetime.now(datetime.UTC), *earlier])
        for day in self.good_days:
            day.claimed_at = claimed_at
        self.writer.record(self._rows("running"))

    def _still_claimed(self) -> list[datetime.date]:
        """Give up any date that another run has claimed since, and list the others."""
        latest = self.latest.now()
        for day in self.good_days:
            if (rival := latest[day.date]["run_id"]) != self.run_id:
                day.error = f"Run {rival} began to write it too, and took it over."
        return [day.date for day in self.good_days]

    def settle(self) -> list[RunRow]:
        """Write `runs`, last of all, so that a `succeeded` row means that the date is whole."""
        rows = self._rows("succeeded")
        self.writer.record(rows)
        # Files that were committed and then replaced by a rival's are left for `maintain`.
        if all(day.claimed_at is None or day.error is None for day in self.days):
            self.writer.discard_uncommitted([day.date for day in self.days])
        if self.config.catalog and self.good_days:
            catalog.register_tables(self.spark, self.config.catalog, self.config.warehouse)
        return rows

    def _rows(self, status: str) -> list[RunRow]:
        shared: RunRow = self.constants | {stage: round(s, 2) for stage, s in self.seconds.items()}
        shared["city"] = self.config.city
        shared["started_at"] = self.started_at
        shared["model_version"] = self.choice.version
        shared["off_map_model_version"] = self.choice.off_map and self.choice.off_map.version
        shared["finished_at"] = None if status == "running" else datetime.datetime.now(datetime.UTC)
        rows = []
        for day in self.days:
            is_first = day is (self.good_days or self.days)[0]
            unfiled = self.report.dates[None].undated.total() if is_first else 0
            row = shared | day.as_row(unfiled) | {"status": "failed" if day.error else status}
            rows.append({name: row.get(name) for name in tables.RUNS.names})
        return rows

    def _end_stage(self, shares: Mapping[str, float]) -> None:
        """Divide the time since the last call among some stages."""
        now = time.perf_counter()
        scale = (now - self._stage_began) / sum(shares.values())
        self.seconds.update({stage: share * scale for stage, share in shares.items()})
        self._stage_began = now
