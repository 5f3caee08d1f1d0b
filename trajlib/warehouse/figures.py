"""What a task tells the driver of its fixes and trips. The figures of tasks add up."""

import dataclasses
import datetime
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.cleaning.dates import HourlyDigests
from trajlib.cleaning.reading_doubts import ReadingDoubts
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import DAY, EPOCH, US_PER_S
from trajlib.core.columns import codes_of, factorize, to_numpy
from trajlib.core.counts import counts_of
from trajlib.core.reasons import REASON_NAMES, Reason
from trajlib.core.trips import NO_TIME
from trajlib.feeds.occupied import UNRECOGNIZED_COLUMN, count_unrecognized
from trajlib.feeds.values import BROKEN_LETTER
from trajlib.fleet.map_fit import count_contradictions
from trajlib.fleet.pipeline import TripRows
from trajlib.roads.network import Network
from trajlib.warehouse.data_files import DataFile

LATEST_KEPT = 3
LONGEST_EXAMPLE = 100
MAP_MARGIN_DEG = 0.01


class Example(NamedTuple):
    """One rejected row, for a message."""

    text: str
    raw_time: str


@dataclasses.dataclass
class Figures:
    """One date's."""

    totals: Counter[str] = dataclasses.field(default_factory=Counter)
    rejected: Counter[str] = dataclasses.field(default_factory=Counter)
    undated: Counter[str] = dataclasses.field(default_factory=Counter)  # In the date's folder.
    violations: Counter[str] = dataclasses.field(default_factory=Counter)  # Of invariants.
    examples: dict[str, Example] = dataclasses.field(default_factory=dict)
    # Counts of rounded values, from which medians are taken.
    snaps_m: Counter[float] = dataclasses.field(default_factory=Counter)
    intervals_s: Counter[float] = dataclasses.field(default_factory=Counter)
    start_lons: Counter[float] = dataclasses.field(default_factory=Counter)
    start_lats: Counter[float] = dataclasses.field(default_factory=Counter)
    devices: set[str] = dataclasses.field(default_factory=set)
    model_errors: set[str] = dataclasses.field(default_factory=set)
    readings: ReadingDoubts = dataclasses.field(default_factory=ReadingDoubts)
    unrecognized_occupied: Counter[str] = dataclasses.field(default_factory=Counter)
    last_fix_us: int = 0

    def update(self, other: Figures) -> None:
        """Add another task's."""
        for name, value in vars(other).items():
            if isinstance(value, Counter | set | ReadingDoubts):
                getattr(self, name).update(value)
        for reason, example in other.examples.items():
            self.examples[reason] = min(example, self.examples.get(reason, example))
        self.last_fix_us = max(self.last_fix_us, other.last_fix_us)

    def add_trips(self, rows: TripRows) -> None:
        """Count a recovered batch of the date's trips."""
        answer = rows.answer
        recoverer = rows.work.recoverer
        facts = rows.batch.facts
        network = recoverer.setup.network
        trips, summaries = answer.trips, answer.summaries
        lon, lat = trips.lon[trips.offsets[:-1]], trips.lat[trips.offsets[:-1]]
        has_broken_letters = np.zeros(trips.size, bool)
        for name in (name for name in facts.column_names if name.startswith("keep_")):
            is_broken = pc.match_substring(facts[name], BROKEN_LETTER).fill_null(False)
            has_broken_letters |= to_numpy(is_broken)
        totals = {
            "trips": trips.size,
            "fixes_used": int(summaries["fixes"].sum()),
            "points": int(summaries["points"].sum()),
            "raw_length_m": float(answer.raw_length_m.sum()),
            "matched_fixes": float((summaries["matched_share"] * summaries["fixes"]).sum()),
            "matched_shares": float(summaries["matched_share"].sum()),
            "garbled": int(has_broken_letters.sum()),
            "failed": len(answer.errors),
            "on_map": _count_on_map(network, lon, lat),
            "on_map_if_swapped": _count_on_map(network, lat, lon),
        }
        self.totals.update(totals)
        if network is not None:
            by_trip = count_contradictions(network, answer, is_routed=recoverer.model.needs_roads)
            self.totals.update({name: int(counts.sum()) for name, counts in by_trip.items()})
        self.snaps_m.update(counts_of(summaries["mean_snap_m"].round(2)))
        seen = rows.batch.trips
        intervals_us = np.delete(np.diff(seen.time_us), seen.offsets[1:-1] - 1)
        self.intervals_s.update(counts_of((intervals_us / US_PER_S).round(1)))
        self.start_lons.update(counts_of(lon.round(2)))
        self.start_lats.update(counts_of(lat.round(2)))
        self.devices.add(recoverer.setup.device)
        self.model_errors.update(sorted(answer.errors.values())[-1:])
        self.last_fix_us = max(self.last_fix_us, int(trips.time_us.max()))


def _count_on_map(network: Network | None, lon: Floats, lat: Floats) -> int:
    if network is None:
        return 0
    is_inside = np.ones(len(lon), bool)
    for ours, theirs in ((lon, network.vertices.lon), (lat, network.vertices.lat)):
        is_inside &= (ours >= theirs.min() - MAP_MARGIN_DEG) & (
            ours <= theirs.max() + MAP_MARGIN_DEG
        )
    return int(is_inside.sum())


@dataclasses.dataclass
class Report:
    """Everything that comes back from a task, or from all of them."""

    # Rejects with no time and no folder are under None.
    dates: defaultdict[datetime.date | None, Figures] = dataclasses.field(
        default_factory=lambda: defaultdict(Figures)
    )
    files: list[DataFile] = dataclasses.field(default_factory=list)
    digests: HourlyDigests = dataclasses.field(
        default_factory=lambda: HourlyDigests(Counter(), Counter())
    )
    last_heard_us: list[int] = dataclasses.field(default_factory=list)  # Of the last few ids.
    seconds: Counter[str] = dataclasses.field(default_factory=Counter)
    hidden: list[Records] = dataclasses.field(default_factory=list)  # Parts of the holdout.

    def update(self, other: Report) -> None:
        """Add another task's."""
        for date, figures in other.dates.items():
            self.dates[date].update(figures)
        self.files += other.files
        self.hidden += other.hidden
        self.digests.update(other.digests)
        self.last_heard_us = sorted({*self.last_heard_us, *other.last_heard_us})[-LATEST_KEPT:]
        self.seconds.update(other.seconds)

    def add_last_heard(self, ids: pa.ChunkedArray, time_us: Ints, reason: Ints) -> None:
        """Note how far the feed has got, by each trip's or vehicle's last sound fix."""
        is_sound = np.isin(reason, [Reason.KEPT, Reason.PARKED, Reason.ISOLATED])
        codes = codes_of(ids)[is_sound]
        last_us = np.zeros(codes.max(initial=0) + 1, np.int64)
        np.maximum.at(last_us, codes, time_us[is_sound])
        self.last_heard_us = np.unique(last_us[last_us > 0])[-LATEST_KEPT:].tolist()

    def add_unrecognized_occupied(self, fixes: pa.Table, day: Ints) -> None:
        """Count the unrecognized `occupied` values by date, given each fix's `day` since 1970."""
        if UNRECOGNIZED_COLUMN not in fixes.column_names:
            return
        values = fixes.select([UNRECOGNIZED_COLUMN])
        for day_number in np.unique(day).tolist():
            row_counts = count_unrecognized(values.filter(day == day_number))
            self.dates[EPOCH + day_number * DAY].unrecognized_occupied.update(row_counts)

    def add_rejects(self, rejects: pa.Table) -> None:
        """Count rows of `rejects` by date and reason, with an example of each."""
        has_date = to_numpy(rejects["date"].is_valid())
        day = pc.coalesce(rejects["date"], rejects["filed_date"]).cast(pa.int32())
        day = to_numpy(day.fill_null(NO_TIME)).astype(np.int64)
        reason = to_numpy(pc.index_in(rejects["reason"], pa.array(REASON_NAMES)))
        group, _ = factorize((day * 2 + has_date) * len(REASON_NAMES) + reason)
        _, first_rows, counts = np.unique(group, return_index=True, return_counts=True)
        for row, count in zip(first_rows.tolist(), counts.tolist(), strict=True):
            (reject,) = rejects.slice(row, 1).to_pylist()
            figures = self.dates[None if day[row] == NO_TIME else EPOCH + int(day[row]) * DAY]
            (figures.rejected if has_date[row] else figures.undated)[reject["reason"]] += count
            figures.examples[reject["reason"]] = _example(reject)


def _example(reject: dict[str, str | None]) -> Example:
    names = ["raw_time", "raw_lon", "raw_lat"]
    if reject["reason"] == "unreadable_id":
        names = ["trip_id", "vehicle_id", *names]
    text = reject["unread"] or " ".join(filter(None, map(reject.get, names)))
    return Example(text[:LONGEST_EXAMPLE], reject["raw_time"] or "")
