"""Carries trips on past their first and last fixes, to where one hands over to the next."""

import numpy as np

from trajlib.cleaning.handovers import NO_TRIP, Handovers
from trajlib.cleaning.splitting import MAX_GAP_INTERVALS
from trajlib.config.kernel_settings import Rules
from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.readings import unknown_readings
from trajlib.core.reasons import Boundary
from trajlib.core.trips import MAX_GAP_US, NO_TIME, Context, Trips
from trajlib.recovery.interface import Queries
from trajlib.recovery.queries import at_times
from trajlib.recovery.recoverer import Recoverer

# Each trip has two, for its start and its end. NO_TIME means that it has a fix there.
TRIP_END = np.dtype([("time_us", "i8"), ("lon", "f8"), ("lat", "f8")])


def at_their_fixes(trips: int) -> Records:
    """Give the TRIP_ENDs of trips that hand over to none."""
    ends = np.zeros((trips, 2), TRIP_END)
    ends["time_us"] = NO_TIME
    return ends


def reach_to_fares(
    trips: Trips, vehicle: Ints, is_named: Bools, rules: Rules, reasons: Ints, ends: Records
) -> None:
    """Extend each vacant trip to the named trip beside it, in `ends`, and update its `reasons`.

    A named trip keeps its own ends, so the step between the two is all the vacant trip's.
    """
    edge_fixes = np.c_[trips.offsets[:-1], trips.offsets[1:] - 1]
    order = np.lexsort((is_named, trips.time_us[edge_fixes[:, 0]], vehicle))
    earlier, later = order[:-1], order[1:]
    last, first = edge_fixes[earlier, 1], edge_fixes[later, 0]
    step_s = (trips.time_us[first] - trips.time_us[last]) / US_PER_S
    step_m = geo.distances_m(trips.lon[last], trips.lat[last], trips.lon[first], trips.lat[first])
    is_linked = (vehicle[earlier] == vehicle[later]) & (is_named[earlier] != is_named[later])
    is_linked &= (reasons[earlier, 1] == Boundary.NAMED) & (reasons[later, 0] == Boundary.NAMED)
    steps_s = np.diff(trips.time_us, prepend=0, append=0) / US_PER_S  # Before each fix.
    steps_s[trips.offsets] = 0
    ordinary_s = MAX_GAP_INTERVALS * np.maximum(steps_s[last], steps_s[first + 1])
    is_linked &= (step_s < rules.trip_gap_s) | (
        step_s <= ordinary_s.clip(max=MAX_GAP_US / US_PER_S)
    )
    is_linked &= (step_s > 0) & (step_m <= rules.max_speed_mps * step_s)
    sides = ((later, last, Boundary.DROP_OFF), (earlier, first, Boundary.PICK_UP))
    for side, (trip, fare_fix, reason) in enumerate(sides):
        is_extended = is_linked & ~is_named[trip]
        reasons[trip[is_extended], side] = reason
        for name in TRIP_END.names or ():
            ends[name][trip[is_extended], side] = getattr(trips, name)[fare_fix[is_extended]]


def place_ends(
    recoverer: Recoverer, handovers: Handovers, ends: Records, is_wanted: Bools, context: Context
) -> Records:
    """Return `ends` with the wanted trips' handovers. The model places those on the move."""
    ends = ends.copy()
    lon, lat = handovers.lon.copy(), handovers.lat.copy()
    is_wanted = np.append(is_wanted, False)
    moving = np.flatnonzero(
        np.isnan(lon) & (is_wanted[handovers.ending] | is_wanted[handovers.starting])
    )
    if len(moving):
        around = handovers.around.take(moving)
        number = np.arange(len(moving))
        queries = at_times(around, handovers.time_us[moving], number, number + 1)
        own = {name: values[handovers.starting[moving]] for name, values in context.items()}
        answer = recoverer.answer(around, queries, own)
        lon[moving], lat[moving] = (axis[~answer.observed] for axis in answer.positions[:2])
    placed = np.rec.fromarrays([handovers.time_us, lon, lat], TRIP_END)
    for side, trip in enumerate((handovers.starting, handovers.ending)):
        ends[trip[trip != NO_TRIP], side] = placed[trip != NO_TRIP]
    return ends


def with_ends(trips: Trips, queries: Queries, ends: Records) -> tuple[Trips, Queries, Bools]:
    """Add the TRIP_ENDs as if they were fixes, and tell which fixes those are."""
    has_end = ends["time_us"] != NO_TIME
    if not has_end.any():
        return trips, queries, np.zeros(len(trips.time_us), bool)
    added = ends[has_end]
    added_before = ragged.offsets_of(has_end.sum(1))
    at_fix = np.c_[trips.offsets[:-1], trips.offsets[1:]][has_end]
    at_query = np.c_[queries.offsets[:-1], queries.offsets[1:]][has_end]
    readings = trips.readings
    if len(readings):
        readings = np.insert(readings, at_fix, unknown_readings(len(added)))
    columns = (
        np.insert(getattr(trips, name), at_fix, added[name]) for name in ("time_us", "lon", "lat")
    )
    is_end = np.insert(np.zeros(len(trips.time_us), bool), at_fix, True)
    fix = np.insert(np.flatnonzero(~is_end)[queries.fix], at_query, np.flatnonzero(is_end))
    time_us = np.insert(queries.time_us, at_query, added["time_us"])
    return (
        Trips._make([trips.offsets + added_before, *columns, readings]),
        Queries(queries.offsets + added_before, time_us, fix),
        is_end,
    )
