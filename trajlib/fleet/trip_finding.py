"""Cleans a batch of parsed fixes into trips, with the facts that the tables need of each."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.cleaning.cleaner import NAMED, UNNAMED, VACANT, Cleaned, clean_fixes
from trajlib.cleaning.faults import RawFixes
from trajlib.cleaning.handovers import Handovers, find_handovers
from trajlib.cleaning.missing_vehicles import fill_in_vehicles
from trajlib.cleaning.placeholders import match_placeholder_ids, resolve_placeholders
from trajlib.cleaning.repeated_hour import settle_repeated_hours
from trajlib.cleaning.vetting import vet_readings
from trajlib.config.kernel_settings import Rules
from trajlib.core import ragged
from trajlib.core.arrays import Ints, Records
from trajlib.core.clocks import US_PER_MS
from trajlib.core.columns import (
    codes_of,
    encoded,
    factorize,
    to_numpy,
)
from trajlib.core.occupied_values import UNRECOGNIZED
from trajlib.core.reasons import BOUNDARY_NAMES, Boundary, Reason
from trajlib.core.trips import NO_TIME, Trips, any_occupied
from trajlib.feeds.digests import fix_hashes, mix_in, text_hashes
from trajlib.feeds.occupied import UNRECOGNIZED_COLUMN
from trajlib.feeds.readings import readings_of
from trajlib.fleet.timeline.days import STEP
from trajlib.fleet.trip_ends import at_their_fixes, reach_to_fares
from trajlib.fleet.zones import Polygons, is_outside


class TripRules(NamedTuple):
    """What makes trips of fixes."""

    cleaning: Rules
    timezone: str  # Of trips' dates.
    trips_are_named: bool
    service_area: Polygons | None = None


class TripBatch(NamedTuple):
    """Trips, with a row of facts for each: its ids, date, reasons, `occupied` and kept columns."""

    trips: Trips
    facts: pa.Table
    ends: Records  # A pair of TRIP_END for each.

    @property
    def day(self) -> Ints:
        """Each trip's date, in days since 1970."""
        return np.asarray(to_numpy(self.facts["date"].cast(pa.int32())), np.int64)

    def take(self, rows: Ints) -> TripBatch:
        """Select trips."""
        return TripBatch(self.trips.take(rows), self.facts.take(rows), self.ends[rows])


class Found(NamedTuple):
    """A batch's trips, and for each input fix what became of it."""

    batch: TripBatch
    reason: Ints
    time_us: Ints
    day: Ints  # Of its trip, or else its own, since 1970.
    verdicts: Records  # On each trip's readings.
    handovers: Handovers
    raw: RawFixes
    cleaned: Cleaned
    vehicle_id: pa.DictionaryArray  # Of each input fix.
    trips_are_named: bool

    def build_track(self, steps: Records) -> pa.Table:
        """Return what the timeline is made from. `steps` has a STEP for each fix of the batch."""
        facts = self.batch.facts
        offsets = self.batch.trips.offsets
        track = self.cleaned.track
        kept = np.flatnonzero(self.reason[track] == Reason.KEPT)
        trip = np.full(len(track), -1)
        trip[kept] = ragged.row_of_each(offsets)
        starts_trip = np.zeros(len(track), bool)
        starts_trip[kept[offsets[:-1]]] = True
        track_steps = np.zeros(len(track), STEP)
        track_steps[kept] = steps
        fixes = {
            name: getattr(self.raw, name)[track] for name in ("time_us", "lon", "lat", "occupied")
        }
        return pa.table(
            {
                "vehicle_id": self.vehicle_id.take(track),
                "trip_id": encoded(facts["trip_id"]).take(pa.array(trip, mask=trip < 0)),
                "day": self.day[track].astype(np.int32),
                **fixes,
                **{name: track_steps[name] for name in STEP.names or ()},
                "is_driving": self.cleaned.is_driving,
                "follows_jump": self.cleaned.boundary[:-1] == Boundary.JUMP,
                "starts_trip": starts_trip,
                "trip_occupied": np.append(to_numpy(facts["occupied"]), np.int8(-1))[trip],
            }
        )


def find_trips(fixes: pa.Table, rules: TripRules) -> Found:
    """Clean what `parse_fixes` gave, which must hold all the fixes of any trip or vehicle in it."""
    trip_ids, vehicle_ids = encoded(fixes["trip_id"]), encoded(fixes["vehicle_id"])
    trip, vehicle = codes_of(trip_ids), codes_of(vehicle_ids)
    raw = _raw_fixes(fixes, trip if rules.trips_are_named else vehicle)
    if rules.service_area is not None:
        is_sound = (raw.reason == Reason.KEPT) | (raw.reason == Reason.AMBIGUOUS_TIME)
        raw.reason[is_sound & is_outside(rules.service_area, raw.lon, raw.lat)] = (
            Reason.OUTSIDE_AREA
        )
    max_speed_mps = rules.cleaning.max_speed_mps
    if rules.trips_are_named and (vehicle_count := len(vehicle_ids.dictionary)):
        vehicle = fill_in_vehicles(raw, vehicle, max_speed_mps)
        raw = raw._replace(group=factorize(raw.group * (vehicle_count + 1) + vehicle)[0])
        if (is_suspect := match_placeholder_ids(trip_ids.dictionary)).any():
            trip, group = resolve_placeholders(raw, trip, vehicle, is_suspect[trip] & (trip >= 0))
            raw = raw._replace(group=group)
    settle_repeated_hours(raw, max_speed_mps, int(to_numpy(fixes["repeat_us"]).max(initial=0)))
    is_named = (trip >= 0) & rules.trips_are_named
    group_kind = np.where(is_named, NAMED, VACANT if rules.trips_are_named else UNNAMED)
    cleaned = clean_fixes(raw, readings_of(fixes), group_kind, rules.cleaning, rules.timezone)

    first = cleaned.first_rows
    reasons = _get_boundaries(cleaned, raw.reason)
    ends = at_their_fixes(len(first))
    if rules.trips_are_named and not is_named[first].all():
        reach_to_fares(
            cleaned.trips, vehicle[first], is_named[first], rules.cleaning, reasons, ends
        )
    reasons[~is_named[first, None] & (reasons == Boundary.NAMED)] = Boundary.SILENCE
    vehicle_ids = _decode_ids(vehicle, vehicle_ids)
    vehicle_id = vehicle_ids.take(first).cast(pa.string())
    source_trip_id = _decode_ids(np.where(is_named, trip, -1)[first], trip_ids).cast(pa.string())
    kept = [name for name in fixes.column_names if name.startswith("keep_")]
    facts = {
        "date": pa.array(cleaned.date[first].astype(np.int32), pa.date32()),
        "occupied": any_occupied(raw.occupied[cleaned.rows], cleaned.trips.offsets),
        "trip_id": _name_trips(source_trip_id, vehicle_id, raw.time_us[first], reasons[:, 0]),
        "source_trip_id": source_trip_id,
        "vehicle_id": vehicle_id,
        "start_reason": pa.array(BOUNDARY_NAMES).take(reasons[:, 0]),
        "end_reason": pa.array(BOUNDARY_NAMES).take(reasons[:, 1]),
        **{name: fixes[name].take(first).cast(pa.string()) for name in kept},
    }
    return Found(
        batch=TripBatch(cleaned.trips, pa.table(facts), ends),
        reason=raw.reason,
        time_us=raw.time_us,
        day=cleaned.date,
        verdicts=vet_readings(cleaned.trips),
        handovers=find_handovers(raw, cleaned),
        raw=raw,
        cleaned=cleaned,
        vehicle_id=vehicle_ids,
        trips_are_named=rules.trips_are_named,
    )


def _decode_ids(codes: Ints, ids: pa.DictionaryArray) -> pa.DictionaryArray:
    """Return the values of `ids.dictionary` at `codes`, and null where a code is negative."""
    indices = pa.array(codes.astype(np.int32), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, ids.dictionary.cast(pa.string()), safe=False)


def _name_trips(
    source_trip_id: pa.Array, vehicle_id: pa.Array, start_us: Ints, start_reason: Ints
) -> pa.Array:
    """Return the feed's ids, with generated ones for unnamed trips and the parts after jumps."""
    is_generated = to_numpy(source_trip_id.is_null()) | (start_reason == Boundary.JUMP)
    prefixes = pc.coalesce(source_trip_id, vehicle_id).filter(is_generated)
    starts_ms = pa.array(start_us[is_generated] // US_PER_MS).cast(pa.string())
    generated = pc.binary_join_element_wise(prefixes, starts_ms, "-")
    return pc.replace_with_mask(source_trip_id, pa.array(is_generated), generated)


def _get_boundaries(cleaned: Cleaned, reason: Ints) -> Ints:
    """Return a row for each trip, of the Boundary at its start and at its end."""
    kept = np.flatnonzero(reason[cleaned.track] == Reason.KEPT)
    offsets = cleaned.trips.offsets
    return cleaned.boundary[np.c_[kept[offsets[:-1]], kept[offsets[1:] - 1] + 1]]


def _raw_fixes(fixes: pa.Table, id_codes: Ints) -> RawFixes:
    time_us, lon, lat, occupied, reason = (
        to_numpy(fixes[name]) for name in ("time_us", "lon", "lat", "occupied", "reason")
    )
    if UNRECOGNIZED_COLUMN in fixes.column_names:
        occupied[to_numpy(fixes[UNRECOGNIZED_COLUMN].is_valid())] = UNRECOGNIZED
    tiebreak = fix_hashes(fixes)
    if "source_file" in fixes.column_names:
        copies_differ_by = np.zeros(len(fixes), np.int64)
        mix_in(copies_differ_by, text_hashes(fixes["source_file"]))
        tiebreak = tiebreak & ~0xFFFF | copies_differ_by & 0xFFFF
    # Rows with no time join no trip, whatever their id.
    group = np.where(time_us == NO_TIME, 0, id_codes + 1)
    return RawFixes(group, time_us, lon, lat, occupied, tiebreak, reason)
