"""One task's share of a night: fixes in, Parquet files written, and a report out."""

import datetime
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.cleaning.dates import HourlyDigests, Window, select_needed
from trajlib.cleaning.reading_doubts import ReadingDoubts
from trajlib.config.kernel_settings import LONGEST_SETTING_S
from trajlib.core import ragged
from trajlib.core.arrays import Bools, Ints, Records
from trajlib.core.clocks import DAY, EPOCH, US_PER_S
from trajlib.core.columns import Column, encoded, to_numpy, with_columns
from trajlib.core.reasons import Reason
from trajlib.core.trips import NO_TIME
from trajlib.fleet import pipeline, summing
from trajlib.fleet.holdout import sample_of
from trajlib.fleet.pipeline import Work
from trajlib.fleet.radius_scales import RadiusScales, scales_by_day
from trajlib.fleet.summing import Note, Summing
from trajlib.fleet.timeline.days import STEP
from trajlib.fleet.timeline.tables import TimelineRules
from trajlib.fleet.trip_finding import Found, TripBatch, TripRules, find_trips
from trajlib.fleet.zones import Polygons
from trajlib.quality.invariants import check_rows, check_steps
from trajlib.recovery import queries as asking
from trajlib.recovery.recoverer import Recoverer
from trajlib.roads.network import Network
from trajlib.warehouse.data_files import Destination
from trajlib.warehouse.figures import Report
from trajlib.warehouse.rejects import reject_rows

POINTS_PER_FILE = 600_000


class NightPlan(NamedTuple):
    """What every task of a run is to do."""

    window: Window
    trip_rules: TripRules
    step_us: int
    kept: Mapping[str, pa.DataType]  # The feed's columns that go into `trips`, as it spells them.
    context_names: tuple[str, ...]  # The same, as the config and the models do.
    zones: Polygons | None
    destination: Destination
    constants: Mapping[str, str | None]
    scales: Mapping[int, RadiusScales] | None = None  # If a first pass has taken the holdout.
    buckets: int = 1  # Of the notes.

    def has_day(self, day: Ints) -> Bools:
        """Tell which days since 1970 are the run's."""
        first_day, last_day = self.window.days
        return (day >= first_day) & (day <= last_day)


class NightTask:
    """Takes one part of the feed through cleaning, the model and the writing of files."""

    def __init__(self, plan: NightPlan, recoverer: Recoverer) -> None:
        self.plan = plan
        self.work = Work(
            recoverer, plan.context_names, plan.constants, plan.zones, plan.scales or {}
        )
        self.report = Report()
        self.notes: list[Note] = []
        self._stage_began = time.perf_counter()

    def hold_out_only(self, fixes: pa.Table) -> Records:
        """Do a first pass's work, which writes nothing."""
        found = find_trips(select_needed(fixes, self.plan.window), self.plan.trip_rules)
        return pipeline.hold_out(self.work, found, self.plan.has_day(found.batch.day))

    def run(self, fixes: pa.Table) -> None:
        """Do the work, for what `parse_fixes` gave."""
        found = self._clean(fixes)
        day = found.batch.day
        is_ours = self.plan.has_day(day)
        if self.plan.scales is None:
            self._hold_out(found, is_ours)
        is_overnight = ~is_ours & self._find_overlapping_trips(found)
        batch = pipeline.with_handovers(self.work, found, is_ours | is_overnight)
        steps = np.zeros(len(batch.trips.time_us), STEP)
        for number in np.unique(day[is_ours]).tolist():
            date = EPOCH + number * DAY
            self.report.dates[date].readings.update(ReadingDoubts.of(found.verdicts[day == number]))
            trips = np.flatnonzero(day == number)
            _, fix = ragged.take_rows(batch.trips.offsets, trips)
            steps[fix] = self._recover_date(batch.take(trips), date)
        # Another date's trip adds the distance that it drives within ours to `vehicle_days`.
        if len(trips := np.flatnonzero(is_overnight)):
            _, fix = ragged.take_rows(batch.trips.offsets, trips)
            steps[fix] = self._recover_trips(batch.take(trips)).measure_steps()
        self._follow_vehicles(found.build_track(steps))

    def _find_overlapping_trips(self, found: Found) -> Bools:
        """Return which trips have a vehicle, and may reach into the run's dates."""
        trips, facts, _ = found.batch
        start_us, end_us = self.plan.window.span_us
        # A handover lies at most so far beyond a trip's first or last fix.
        reach_us = LONGEST_SETTING_S * US_PER_S // 2
        is_overlapping = trips.time_us[trips.offsets[1:] - 1] + reach_us >= start_us
        is_overlapping &= trips.time_us[trips.offsets[:-1]] - reach_us < end_us
        return is_overlapping & to_numpy(facts["vehicle_id"].is_valid())

    def _recover_trips(self, batch: TripBatch) -> pipeline.TripRows:
        queries = asking.on_grid(batch.trips, self.plan.step_us)
        rows = pipeline.recover_trips(self.work, batch, queries)
        self._end_stage("recover_s")
        return rows

    def _hold_out(self, found: Found, is_ours: Bools) -> None:
        self.report.hidden.append(pipeline.hold_out(self.work, found, is_ours))
        if not self.work.recoverer.model.is_trained:  # This task then has the whole feed.
            self.work = self.work._replace(scales=scales_by_day(sample_of(self.report.hidden)))
        self._end_stage("recover_s")

    def _follow_vehicles(self, track: pa.Table) -> None:
        if self.plan.trip_rules.trips_are_named:  # A vehicle's other trips are in other tasks.
            self.notes += summing.track_notes(track, self.plan.buckets)
        else:
            network = self.work.recoverer.setup.network
            self.report.update(write_summed(self.plan, summing.track_notes(track, 1), network))
        self._end_stage("write_s")

    def _clean(self, fixes: pa.Table) -> Found:
        rules = self.plan.trip_rules
        fixes = select_needed(fixes, self.plan.window)
        self.report.digests = HourlyDigests.of(fixes)
        found = find_trips(fixes, rules)
        ids = fixes["trip_id" if rules.trips_are_named else "vehicle_id"]
        self.report.add_last_heard(ids, found.time_us, found.reason)
        self.report.add_unrecognized_occupied(fixes, found.day)
        self._end_stage("clean_s")
        self._write_rejects(fixes, found)
        self._end_stage("write_s")
        return found

    def _write_rejects(self, fixes: pa.Table, found: Found) -> None:
        is_ours = (found.time_us == NO_TIME) | self.plan.has_day(found.day)
        rows = np.flatnonzero(is_ours & (found.reason != Reason.KEPT))
        rejects = reject_rows(fixes, found, rows, self.plan.context_names)
        self.report.add_rejects(rejects)
        run_id = pa.repeat(self.plan.destination.run_id, len(rejects))
        rejects = with_columns(rejects.drop_columns("unread"), run_id=run_id)
        for date in pc.unique(rejects["date"]).to_pylist():
            is_dates = pc.field("date").is_null() if date is None else pc.field("date") == date
            self._write("rejects", date, rejects.filter(is_dates))

    def _recover_date(self, batch: TripBatch, date: datetime.date) -> Records:
        """Write one date's trips, and return a STEP for each of their fixes."""
        plan = self.plan
        steps = np.empty(len(batch.trips.time_us), STEP)
        trip_rows = []
        for trips in _file_by_file(batch, plan.step_us):
            part = batch.take(trips)
            rows = self._recover_trips(part)
            self._write("points", date, rows.points)
            self._write("traversals", date, rows.traversals)
            kept = {
                name: _in_type(part.facts[f"keep_{i}"], kind)
                for i, (name, kind) in enumerate(plan.kept.items())
            }
            trip_rows.append(with_columns(rows.trips, **kept))
            steps[ragged.take_rows(batch.trips.offsets, trips)[1]] = rows.measure_steps()
            self.notes += [*summing.speed_notes(rows), *summing.issue_notes(rows, plan.buckets)]
            self.report.dates[date].add_trips(rows)
            self._end_stage("write_s")
        self._write("trips", date, pa.concat_tables(trip_rows))
        max_speed_mps = plan.trip_rules.cleaning.max_speed_mps
        self.report.dates[date].violations.update(check_steps(steps, max_speed_mps))
        self._end_stage("write_s")
        return steps

    def _write(self, table: str, date: datetime.date | None, rows: pa.Table) -> None:
        if len(rows):
            _write_checked(self.plan, self.report, table, date, rows)

    def _end_stage(self, stage: str) -> None:
        now = time.perf_counter()
        self.report.seconds.update({stage: now - self._stage_began})
        self._stage_began = now


def _write_checked(
    plan: NightPlan, report: Report, table: str, date: datetime.date | None, rows: pa.Table
) -> None:
    """Write `rows`, and add their file and their violations of invariants to `report`."""
    report.files.append(plan.destination.write(table, date, rows))
    max_speed_mps = plan.trip_rules.cleaning.max_speed_mps
    report.dates[date].violations.update(check_rows(table, rows, max_speed_mps))


def write_summed(plan: NightPlan, notes: Iterable[Note], network: Network | None) -> Report:
    """Write the run's dates of the tables that whole buckets of notes make."""
    cleaning, timezone, trips_are_named, _ = plan.trip_rules
    rules = TimelineRules(cleaning, timezone, trips_are_named, plan.zones)
    report = Report()
    for table, rows in summing.summed_tables(notes, Summing(rules, plan.constants), network):
        for date in pc.unique(rows["date"]).to_pylist():
            if plan.window.first <= date <= plan.window.last:
                own = rows.filter(pc.equal(rows["date"], date))
                _write_checked(plan, report, table, date, own)
                report.dates[date].totals["vehicles"] += len(own) * (table == "vehicle_days")
    return report


def _file_by_file(batch: TripBatch, step_us: int) -> Iterator[Ints]:
    """Cut trips by time and then by vehicle, so that a query for either skips most files."""
    points = asking.most_points(batch.trips, step_us)
    files = math.ceil(points.sum() / POINTS_PER_FILE)
    bands = math.ceil(math.sqrt(files))
    start_us = batch.trips.time_us[batch.trips.offsets[:-1]]
    by_time = np.argsort(start_us, kind="stable")
    for band in ragged.cut_by_total(points[by_time], math.ceil(points.sum() / bands)):
        trips = by_time[band]
        keys = [("vehicle_id", "ascending"), ("trip_id", "ascending")]
        trips = trips[pc.sort_indices(batch.facts.take(trips), keys).to_numpy()]
        limit = math.ceil(points[trips].sum() / math.ceil(files / bands))
        yield from (trips[run] for run in ragged.cut_by_total(points[trips], limit))


def _in_type(texts: Column, kind: pa.DataType) -> Column:
    """Give a kept column back the type that it came in. A value that does not fit it is null."""

    def cast(values: Column) -> Column:
        if pa.types.is_integer(kind):  # Another day's file may hold them as floats.
            values = pc.replace_substring_regex(values, r"\.0$", "")
        # Spark wrote its timestamps in UTC, without saying so.
        naive = pa.timestamp("us") if pa.types.is_timestamp(kind) else kind
        return values.cast(naive).cast(kind)

    def cast_one(text: str) -> Column:
        try:
            return cast(pa.array([text]))
        except pa.ArrowInvalid:
            return pa.nulls(1, kind)

    try:
        return cast(texts)
    except pa.ArrowInvalid:
        coded = encoded(texts)
        return pa.chunked_array(map(cast_one, coded.dictionary.to_pylist())).take(coded.indices)
