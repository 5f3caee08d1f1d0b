"""From a batch of fixes to its tables' rows. The job and Python, on pandas or Spark, all call this.

found = find_trips(parse_fixes(rows, feed_rules), trip_rules)
batch = with_handovers(work, found, is_wanted)
rows = recover_trips(work, batch, queries)
"""

import dataclasses
import datetime
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.analytics.edge_speeds.road_priors import get_road_priors
from trajlib.analytics.edge_speeds.totals import EdgeTotals
from trajlib.analytics.edge_speeds.traversals import UntimedTraversals
from trajlib.cleaning.placeholders import match_placeholder_ids
from trajlib.core import ragged, tables
from trajlib.core.arrays import Bools, Records
from trajlib.core.clocks import DAY, EPOCH, US_PER_S
from trajlib.core.columns import (
    encoded,
    to_arrow,
    to_numpy,
)
from trajlib.core.packed import unpack_context
from trajlib.feeds.digests import mix_in, text_hashes
from trajlib.fleet.holdout import Candidates, gaps_s, hidden_fixes
from trajlib.fleet.map_issues.sightings import SIGHTING, Drivers, sightings
from trajlib.fleet.radius_scales import RadiusScales
from trajlib.fleet.timeline.days import STEP
from trajlib.fleet.trip_ends import place_ends, with_ends
from trajlib.fleet.trip_finding import Found, TripBatch
from trajlib.fleet.zones import Polygons, zones_at
from trajlib.recovery.interface import Queries
from trajlib.recovery.recoverer import Recoverer
from trajlib.recovery.rows import Answer, Rows

KEYS = ("trip_id", "vehicle_id", "date")


class Work(NamedTuple):
    """A model, and what its answers are turned into rows with."""

    recoverer: Recoverer
    kept: Sequence[str]  # The feed's names for the batches' kept columns.
    constants: Mapping[str, str | None]  # By column, such as `network_id` and `model`.
    zones: Polygons | None = None
    scales: Mapping[int, RadiusScales] = frozendict()  # By day.


@dataclasses.dataclass(frozen=True)
class TripRows:
    """A recovered batch. Each table's rows are worked out when first asked for."""

    batch: TripBatch
    answer: Answer
    work: Work

    @cached_property
    def points(self) -> pa.Table:
        """A row for each kept fix and each inferred point."""
        answer = self.answer
        rows = self._with_keys(answer.points, tables.POINTS)
        return (
            rows
            if answer.is_seen.all()
            else rows.filter(answer.is_seen[answer.queries.fix] | ~answer.observed)
        )

    @cached_property
    def traversals(self) -> pa.Table:
        """A row for each edge driven, in order."""
        return self._with_keys(self.answer.traversals, tables.TRAVERSALS)

    @cached_property
    def trips(self) -> pa.Table:
        """A row for each trip, without the kept columns."""
        facts = self.batch.facts
        occupied = to_numpy(facts["occupied"])
        columns = self.answer.summaries | {
            name: facts[name] for name in (*KEYS, "source_trip_id", "start_reason", "end_reason")
        }
        columns["occupied"] = pa.array(occupied > 0, mask=occupied < 0)
        if self.work.zones is not None:
            for end in ("start", "end"):
                lon, lat = columns[f"{end}_lon"], columns[f"{end}_lat"]
                columns[f"{end}_zone"] = zones_at(self.work.zones, lon, lat)
        return table_of(tables.TRIPS, columns, self.work.constants)

    def measure_steps(self) -> Records:
        """Return a STEP for each fix of the batch. A trip's add up to its length."""
        answer = self.answer
        trips, (routes, places, _) = answer.trips, answer.recovery
        leg = places.leg[answer.observed]
        route_m = (routes.legs["route_m"] - routes.legs["from_m"])[leg]
        route_m += places.along_m[answer.observed]
        first, last = trips.offsets[:-1], trips.offsets[1:] - 1
        route_m[first] = 0
        route_m[last] = answer.summaries["length_m"]
        steps = np.zeros(len(leg), STEP)
        steps["before_m"] = np.diff(route_m, prepend=0)
        steps["before_s"] = np.diff(trips.time_us, prepend=0) / US_PER_S
        steps[first] = 0
        handover = last[~answer.is_seen[last]]
        steps["after_m"][handover - 1] = steps["before_m"][handover]
        steps["after_s"][handover - 1] = steps["before_s"][handover]
        return steps[answer.is_seen]

    def untimed(self) -> tuple[UntimedTraversals, EdgeTotals]:
        """Give what `edge_speeds` needs of a batch of one date."""
        setup = self.work.recoverer.setup
        assert setup.network is not None
        untimed = UntimedTraversals.from_answer(self.answer, setup.timezone)
        priors = get_road_priors(setup.network)
        return untimed, EdgeTotals.from_drives(untimed.drives, self.answer.trips, priors)

    def by_date(self) -> Iterator[tuple[datetime.date, TripRows]]:
        """Cut the batch, for the tables that are made a date at a time."""
        day = self.batch.day
        in_order = np.argsort(day, kind="stable")
        for rows in (
            np.split(in_order, np.flatnonzero(np.diff(day[in_order])) + 1) if len(day) else ()
        ):
            date = EPOCH + int(day[rows[0]]) * DAY
            is_all = len(rows) == len(day)
            yield (
                date,
                self
                if is_all
                else TripRows(self.batch.take(rows), self.answer.take(rows), self.work),
            )

    def sightings(self) -> Records:
        """Give what `map_issues` needs of a batch of one date. A model with no map has nothing."""
        recoverer = self.work.recoverer
        network = recoverer.setup.network
        if network is None or not recoverer.model.needs_roads:
            return np.empty(0, SIGHTING)
        facts = self.batch.facts
        trips = self.batch.trips
        vehicle = text_hashes(facts["vehicle_id"])
        trip = text_hashes(facts["trip_id"])
        for part in (vehicle, trips.time_us[trips.offsets[:-1]]):
            mix_in(trip, part)
        return sightings(network, self.answer, Drivers(trip, vehicle))

    def _with_keys(self, rows: Rows, schema: pa.Schema) -> pa.Table:
        trip = pa.array(ragged.row_of_each(rows.offsets))
        keys = {name: encoded(self.batch.facts[name]).take(trip) for name in KEYS}
        return table_of(schema, keys | rows.columns, self.work.constants)


def hold_out(work: Work, found: Found, is_wanted: Bools) -> Records:
    """Give the hidden fixes of the wanted trips' sample."""
    group_column = "source_trip_id" if found.trips_are_named else "vehicle_id"
    if found.trips_are_named:
        # Whether an id is a placeholder depends on other trips, which a first pass does not read.
        ids = found.batch.facts[group_column]
        has_vehicle = to_numpy(found.batch.facts["vehicle_id"].is_valid())
        is_wanted = is_wanted & ~(has_vehicle & match_placeholder_ids(ids.fill_null("0")))
    batch = found.batch if is_wanted.all() else found.batch.take(np.flatnonzero(is_wanted))
    group = batch.facts[group_column]
    context = unpack_context(batch.facts, work.kept)
    return hidden_fixes(work.recoverer, Candidates(batch.trips, context, batch.day, group))


def with_handovers(work: Work, found: Found, is_wanted: Bools) -> TripBatch:
    """Give all the trips found, with the wanted ones reaching to their handovers."""
    context = unpack_context(found.batch.facts, work.kept)
    return found.batch._replace(
        ends=place_ends(work.recoverer, found.handovers, found.batch.ends, is_wanted, context)
    )


def recover_trips(work: Work, batch: TripBatch, queries: Queries) -> TripRows:
    """Run the model."""
    trips, queries, is_handover = with_ends(batch.trips, queries, batch.ends)
    answer = work.recoverer.answer(trips, queries, unpack_context(batch.facts, work.kept))
    if work.scales:
        inferred = np.flatnonzero(queries.is_inferred(trips))
        day = np.repeat(batch.day, np.diff(queries.offsets))[inferred]
        gap_s = gaps_s(trips, queries)[inferred]
        for own_day in work.scales.keys() & set(batch.day.tolist()):
            is_own = day == own_day
            radius_m, rows = answer.recovery.radius90_m, inferred[is_own]
            radius_m[rows] = work.scales[own_day].scale_radii(radius_m[rows], gap_s[is_own])
    return TripRows(batch, dataclasses.replace(answer, is_handover=is_handover), work)


def table_of(
    schema: pa.Schema, columns: Mapping[str, Any], constants: Mapping[str, str | None]
) -> pa.Table:
    """Put those of a table's columns that are given in its order and types.

    Repeated values stay encoded, which Parquet takes as it is.
    """
    count = len(next(iter(columns.values())))
    arrays = {}
    for field in schema:
        if isinstance(values := columns.get(field.name), pa.DictionaryArray):
            arrays[field.name] = values
        elif values is not None:
            arrays[field.name] = to_arrow(values, field.type)
        elif field.name in constants:
            arrays[field.name] = _constant(constants[field.name], count)
    return pa.table(arrays)


def _constant(text: str | None, count: int) -> pa.Array:
    if text is None:
        return pa.nulls(count, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text], safe=False)
