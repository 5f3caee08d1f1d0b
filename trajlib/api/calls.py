"""One call of the Python API: its checked options, and its work on a table of fixes."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.cleaning.reading_doubts import ReadingDoubts
from trajlib.config.kernel_settings import Rules
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.columns import codes_of, to_numpy, with_columns
from trajlib.core.errors import ConfigError, DataError
from trajlib.core.packed import unpack_context
from trajlib.core.readings import READING_NAMES
from trajlib.core.reasons import Reason
from trajlib.core.trips import NO_TIME
from trajlib.feeds import readings, values
from trajlib.feeds.fixes import FeedRules, near_repeated_hours, order_of_passes, parse_fixes
from trajlib.feeds.occupied import count_unrecognized, describe_unrecognized
from trajlib.feeds.times import is_time_of_day, read_instants
from trajlib.fleet.holdout import sample_of
from trajlib.fleet.pipeline import TripRows, Work, hold_out, recover_trips, with_handovers
from trajlib.fleet.radius_scales import RadiusScales, scales_by_day
from trajlib.fleet.summing import Note, Summing, issue_notes, speed_notes, track_notes
from trajlib.fleet.timeline.tables import TimelineRules
from trajlib.fleet.trip_finding import Found, TripBatch, TripRules, find_trips
from trajlib.learning.registry import Choice
from trajlib.recovery import queries as asking
from trajlib.recovery.interface import ModelSetup, Queries, Sampler
from trajlib.recovery.recoverer import Recoverer, too_many_failures

log = logging.getLogger(__name__)

MAX_POINTS = 200_000_000
ROLES = {"trip_id": "trip", "vehicle_id": "vehicle"}
ROLES |= {name: name for name in ("time", "lon", "lat", "point", "occupied")}
ROLES |= dict(zip(READING_NAMES, readings.ROLES, strict=True))


class WantedTimes(NamedTuple):
    """The user's `at`."""

    time_us: Ints
    trip_id: pa.Array | None  # None if they are for every trip.

    @classmethod
    def of(cls, at: Any, feed: FeedRules, *, has_zone: bool) -> WantedTimes:
        """Read a list of times, or a DataFrame of `trip_id` and `time`."""
        trip_id = None
        if isinstance(at, pd.DataFrame):
            if not {"trip_id", "time"} <= set(at.columns):
                raise ConfigError(
                    "`at` must be a list of times, or a DataFrame of trip_id and time."
                )
            trip_id = values.read_ids(as_column(at["trip_id"])).texts.cast(pa.string())
            at = at["time"]
        column = as_column(pd.Series(at))
        times = read_instants(column, feed.time_format, feed.timezone)
        check_times(column, times.time_us, bool(times.is_local.any()) and not has_zone)
        return cls(np.where(times.repeat_us > 0, NO_TIME, times.time_us), trip_id)

    def queries(self, batch: TripBatch) -> Queries:
        """Ask for each trip's own."""
        trips = batch.trips
        asker: Ints = np.zeros(len(self.time_us), np.int64)
        trip_asker: Ints = np.zeros(trips.size, np.int64)
        if self.trip_id is not None:
            trip_ids = pc.coalesce(batch.facts["source_trip_id"], batch.facts["trip_id"])
            both = pa.chunked_array([self.trip_id, *trip_ids.chunks], pa.string())
            asker, trip_asker = np.split(codes_of(both), [len(asker)])
        order = np.lexsort((self.time_us, asker))
        wanted = np.rec.fromarrays([asker[order], self.time_us[order]])
        starts, ends = (
            np.searchsorted(wanted, np.rec.fromarrays([trip_asker, trips.time_us[fix]]))
            for fix in (trips.offsets[:-1], trips.offsets[1:] - 1)
        )
        return asking.at_times(trips, self.time_us[order], starts, ends)


class Outcome(NamedTuple):
    """What a call makes of a table of fixes."""

    rows: TripRows
    found: Found
    samples: tuple[Floats, Floats]  # Longitudes and latitudes, by sample and then by point.

    def notes(self, table: str, buckets: int) -> Iterator[Note]:
        """Give what one of the summed tables needs."""
        if table == "edge_speeds":
            return speed_notes(self.rows)
        if table == "map_issues":
            return issue_notes(self.rows, buckets)
        track = self.found.build_track(self.rows.measure_steps())
        return track_notes(track, buckets)


@dataclasses.dataclass(frozen=True)
class Call:
    """The options of `recover`."""

    choice: Choice
    setup: ModelSetup
    feed: FeedRules
    has_zone: bool  # Whether the user has said which zone local times are in.
    cleaning: Rules
    step_s: float | None
    at: WantedTimes | None
    samples: int
    seed: int

    def roles(self, columns: Collection[str]) -> list[tuple[str, str]]:
        """Pair the user's columns that are read with their names for `parse_fixes`."""
        kept = [(name, f"keep_{i}") for i, name in enumerate(self.choice.columns)]
        # Beside `lon` and `lat`, a column called `point` may be anything, such as a counter.
        ignored = {"point"} if {"lon", "lat"} <= set(columns) else {"lon", "lat"}
        names = [name for name in ROLES if name in columns and name not in ignored]
        return [*((name, ROLES[name]) for name in names), *kept]

    @property
    def constants(self) -> dict[str, str | None]:
        """The values that all rows share."""
        network = self.setup.network
        return {"model": self.choice.name, "network_id": network.network_id if network else None}

    @property
    def trip_rules(self) -> TripRules:
        """What makes trips of the fixes."""
        return TripRules(self.cleaning, self.setup.timezone, self.feed.trips_are_named)

    def parse_whole(self, rows: pa.Table) -> pa.Table:
        """Read a table that holds the whole feed, in the order in which it was written."""
        rows = with_columns(rows, source_file=pa.repeat("", len(rows)))
        rows = with_columns(rows, position=np.arange(len(rows)))
        fixes = parse_fixes(rows, self.feed)
        if pc.any(pc.greater(fixes["repeat_us"], 0)).as_py():
            passes = order_of_passes(near_repeated_hours(fixes, self.feed.timezone))
            fixes = parse_fixes(rows, self.feed._replace(passes=passes))
        check_values(rows, fixes, has_zone=self.has_zone)
        return fixes.drop_columns("source_file")

    @property
    def summing(self) -> Summing:
        """What makes the summed tables."""
        rules = TimelineRules(self.cleaning, self.setup.timezone, self.feed.trips_are_named)
        return Summing(rules, self.constants)

    @property
    def scales_radii(self) -> bool:
        """Whether there will be inferred points whose radii no training has fitted."""
        return not self.choice.is_trained and (self.step_s is not None or self.at is not None)

    def find(self, fixes: pa.Table) -> Found:
        """Clean parsed fixes."""
        kept = range(len(self.choice.columns))
        as_text = {f"keep_{i}": values.read_ids(fixes[f"keep_{i}"]).texts for i in kept}
        return find_trips(with_columns(fixes, **as_text), self.trip_rules)

    def hold_out(self, found: Found, recoverer: Recoverer) -> Records:
        """Give the hidden fixes of some trips' sample."""
        work = Work(recoverer, self.choice.columns, self.constants)
        return hold_out(work, found, np.ones(found.batch.trips.size, bool))

    def run(
        self,
        fixes: pa.Table,
        recoverer: Recoverer,
        scales: Mapping[int, RadiusScales] | None = None,
    ) -> Outcome:
        """Clean and recover parsed fixes. With no `scales`, they must be the whole feed."""
        found = self.find(fixes)
        for warning in ReadingDoubts.of(found.verdicts).warnings():
            log.warning("%s", warning)
        queries = self.at.queries(found.batch) if self.at else self._grid(found.batch)
        if scales is None and self.scales_radii:
            scales = scales_by_day(sample_of([self.hold_out(found, recoverer)]))
        work = Work(recoverer, self.choice.columns, self.constants, scales=scales or {})
        batch = with_handovers(work, found, np.ones(found.batch.trips.size, bool))
        samples = self._sample(recoverer, batch, queries)
        rows = recover_trips(work, batch, queries)
        errors = list(rows.answer.errors.values())
        if finding := too_many_failures(len(errors), batch.trips.size, errors):
            raise DataError(finding)
        return Outcome(rows, found, samples)

    def _grid(self, batch: TripBatch) -> Queries:
        if self.step_s is None:
            return asking.at_fixes(batch.trips)
        step_us = round(self.step_s * US_PER_S)
        if (points := asking.most_points(batch.trips, step_us).sum()) > MAX_POINTS:
            raise ConfigError(
                f"That is about {points:,} points, and one call may make {MAX_POINTS:,}. "
                "Raise `step_s`, pass fewer trips, or use the Spark job."
            )
        return asking.on_grid(batch.trips, step_us)

    def _sample(
        self, recoverer: Recoverer, batch: TripBatch, queries: Queries
    ) -> tuple[Floats, Floats]:
        points = len(queries.fix)
        if self.samples == 0:
            return np.empty((0, points)), np.empty((0, points))
        if not isinstance(recoverer.model, Sampler):
            raise ConfigError("This model draws no `samples`. Use model='trajweaver'.")
        if self.samples * points > MAX_POINTS:
            raise ConfigError(
                f"One call may make {MAX_POINTS:,} points. Ask for fewer `samples` or trips."
            )
        context = unpack_context(batch.facts, self.choice.columns)
        return recoverer.sample(batch.trips, queries, context, self.samples, self.seed)


@functools.lru_cache(maxsize=2)
def recoverer_for(choice: Choice, setup: ModelSetup) -> Recoverer:
    """Build a model once for many calls."""
    choice.check_map(setup.network)
    return Recoverer(choice.build(setup), setup)


def as_column(series: pd.Series) -> pa.Array:
    """Give a column of pandas' as Arrow's. One of mixed objects is read as its text."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = pd.Series(series.to_numpy())
    # Arrow would give all of a column's datetime objects the zone of the first.
    if series.dtype != object or pd.api.types.infer_dtype(series) in ("floating", "string"):
        return pa.array(series, from_pandas=True)
    return pa.array(series.astype("str"), from_pandas=True)


def to_point_column(series: pd.Series) -> pa.Array:
    """Convert a `point` column of text, pairs of numbers or shapely points to Arrow text."""

    def to_text(cell: Any) -> str:
        if isinstance(cell, bytes):
            return cell.hex()
        return (
            " ".join(map(str, cell)) if isinstance(cell, tuple | list | np.ndarray) else str(cell)
        )

    if series.dtype.name == "geometry":
        shapes = series.array.to_crs(4326) if series.array.crs else series.array
        series = pd.Series(np.asarray(shapes), dtype=object)
    return as_column(series.map(to_text, na_action="ignore") if series.dtype == object else series)


def check_values(rows: pa.Table, fixes: pa.Table, *, has_zone: bool) -> None:
    """Refuse a table whose times or ids are all unreadable, and warn of unrecognized values."""
    needs_zone = not has_zone and bool(pc.any(fixes["is_local"]).as_py())
    check_times(rows["time"], to_numpy(fixes["time_us"]), needs_zone)
    for warning in describe_unrecognized(count_unrecognized(fixes)):
        log.warning("%s", warning)
    if len(fixes) and (to_numpy(fixes["reason"]) == Reason.UNREADABLE_ID).all():
        raise ConfigError(
            "The ids have lost digits or letters, as floats from 2**53 on and text such as "
            "1.37E+18 have, which would merge trips. Read that column as text."
        )


def check_times(column: Any, time_us: Ints, needs_zone: bool) -> None:
    """Refuse times that need a setting to be read."""
    if needs_zone:
        raise ConfigError("Times have no zone. Give them one, or pass timezone='Europe/Lisbon'.")
    written = column.drop_null()
    if len(written) and not pa.types.is_timestamp(column.type) and (time_us == NO_TIME).all():
        if is_time_of_day(written[:1], "auto").all():
            raise ConfigError(f"Times such as {str(written[0])!r} have no date. Add it to `time`.")
        raise ConfigError(
            f"Times such as {written[0].as_py()!r} are neither ISO 8601 nor epoch numbers. "
            "Pass their pattern, such as time_format='dd/MM/yyyy HH:mm'."
        )
