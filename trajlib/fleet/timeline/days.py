"""Adds up each vehicle's time, distance and trips by local date."""

from typing import NamedTuple

import numpy as np

from trajlib.cleaning.faults import apart_m
from trajlib.cleaning.splitting import day_of
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined, int64, kernel
from trajlib.core.occupied_values import UNKNOWN
from trajlib.fleet.timeline.hops import Hops, change_us, occupied_in_hop

# The route from a trip's previous fix or its start to a fix and, after its last fix, to its end.
STEP = np.dtype([(name, "f8") for name in ("before_m", "before_s", "after_m", "after_s")])
# Columns of totals: which fix and date, microseconds, counts, and millimetres.
FIX, DAY, ON, WAITING, SILENT, EMPTY, OCCUPIED = range(7)
TRIPS, FARES, LABELLED_FIXES = range(7, 10)
LENGTH, EMPTY_LENGTH, OCCUPIED_LENGTH, BETWEEN_TRIPS = range(10, 14)
COLUMNS = 14
MIN_BETWEEN_TRIPS_M = 30.0  # A shorter hop between trips is a standing receiver's noise.


class TripColumns(NamedTuple):
    """What each fix of a track has from its trip: a STEP's fields, and the trip's `occupied`."""

    before_m: Floats
    before_s: Floats
    after_m: Floats
    after_s: Floats
    starts_trip: Bools
    trip_occupied: Ints


@kernel
def total_days(hops: Hops, stays: Records, trips: TripColumns, midnights_us: Ints) -> Ints:
    """Return a row of COLUMNS for each vehicle and date."""
    time_us = hops.fixes.time_us
    rows = np.zeros((2 * len(hops.offsets), COLUMNS), np.int64)
    by_day = np.zeros((len(midnights_us), COLUMNS), np.int64)
    count = end_stay = 0
    for vehicle in range(len(hops.offsets) - 1):
        first, end = hops.offsets[vehicle], hops.offsets[vehicle + 1]
        first_stay = end_stay
        while end_stay < len(stays) and stays[end_stay].first < end:
            end_stay += 1
        _add_hops(by_day, hops, trips, stays[first_stay:end_stay], first, end, midnights_us)
        _add_trips(by_day, hops, trips, first, end, midnights_us)
        first_day = day_of(midnights_us, time_us[first])
        for day in range(first_day, day_of(midnights_us, time_us[end - 1]) + 1):
            if by_day[day].any():
                if count == len(rows):
                    rows = np.concatenate((rows, rows))
                rows[count] = by_day[day]
                rows[count, FIX] = first
                rows[count, DAY] = day
                by_day[day] = 0
                count += 1
    return rows[:count]


@borrowing
def _add_trips(
    by_day: Ints, hops: Hops, trips: TripColumns, first: int, end: int, midnights_us: Ints
) -> None:
    """Add the trips and distance of one vehicle's fixes. Of overlapping trips, one counts."""
    counted_to_us = 0
    day = day_of(midnights_us, hops.fixes.time_us[first])
    for fix in range(first, end):
        time_us, occupied = hops.fixes.time_us[fix], trips.trip_occupied[fix]
        while time_us >= midnights_us[day + 1]:
            day += 1
        today = by_day[day]
        today[FIX] = 1
        today[LABELLED_FIXES] += occupied != UNKNOWN
        if trips.starts_trip[fix]:
            continues_fare = fix > first and hops.is_jump[fix] and trips.trip_occupied[fix - 1] == 1
            today[TRIPS] += 1
            today[FARES] += occupied == 1 and not continues_fare
        for length_m, start_us, end_us in (
            (trips.before_m[fix], time_us - round(trips.before_s[fix] * US_PER_S), time_us),
            (trips.after_m[fix], time_us, time_us + round(trips.after_s[fix] * US_PER_S)),
        ):
            if end_us > max(start_us, counted_to_us):
                mm_per_us = 1000 * length_m / (end_us - start_us)
                start_us, counted_to_us = max(start_us, counted_to_us), end_us
                _add_span(by_day, day, int64(LENGTH), start_us, end_us, mm_per_us, midnights_us)
                if occupied != UNKNOWN:
                    column = EMPTY_LENGTH + occupied
                    _add_span(by_day, day, column, start_us, end_us, mm_per_us, midnights_us)


@borrowing
def _add_hops(
    by_day: Ints,
    hops: Hops,
    trips: TripColumns,
    stays: Records,
    first: int,
    end: int,
    midnights_us: Ints,
) -> None:
    """Add the time of one vehicle's hops, and the distance of those that no trip covers."""
    day = day_of(midnights_us, hops.fixes.time_us[first])
    next_stay = 0
    for fix in range(first + 1, end):
        start_us, end_us = hops.fixes.time_us[fix - 1], hops.fixes.time_us[fix]
        while end_us >= midnights_us[day + 1]:
            day += 1
        while next_stay < len(stays) and stays[next_stay].end_us <= start_us:
            next_stay += 1
        # The part of the hop that is on duty.
        from_us, to_us, is_waiting = start_us, end_us, False
        for stay in stays[next_stay:]:
            if stay.start_us >= end_us:
                break
            is_waiting |= stay.first < fix <= stay.last
            if not stay.is_off_duty:
                waited_us = max(stay.start_us, start_us), min(stay.end_us, end_us)
                _add_span(
                    by_day, day, int64(WAITING), waited_us[0], waited_us[1], 1.0, midnights_us
                )
            elif stay.start_us <= from_us:
                from_us = min(stay.end_us, to_us)
            else:
                to_us = min(stay.start_us, to_us)
        if not (is_waiting or hops.is_heard[fix]):
            continue
        _add_span(by_day, day, int64(ON), from_us, to_us, 1.0, midnights_us)
        if is_waiting and hops.is_silent[fix]:
            _add_span(by_day, day, int64(SILENT), from_us, to_us, 1.0, midnights_us)
        turn_us = min(max(change_us(hops, fix), from_us), to_us)
        before, after = occupied_in_hop(hops, fix, fix - 1), occupied_in_hop(hops, fix, fix)
        if before != UNKNOWN:
            _add_span(by_day, day, EMPTY + before, from_us, turn_us, 1.0, midnights_us)
        if after != UNKNOWN:
            _add_span(by_day, day, EMPTY + after, turn_us, to_us, 1.0, midnights_us)
        is_in_trip = trips.before_s[fix] > 0 or trips.after_s[fix - 1] > 0
        if not (is_in_trip or hops.is_still[fix] or hops.is_jump[fix]) and end_us > start_us:
            hop_m = apart_m(hops.fixes, fix - 1, fix)
            mm_per_us = 1000 * hop_m * (hop_m > MIN_BETWEEN_TRIPS_M) / (end_us - start_us)
            _add_span(by_day, day, int64(BETWEEN_TRIPS), start_us, end_us, mm_per_us, midnights_us)


@inlined
def _add_span(
    by_day: Ints, day: int, column: int, from_us: int, to_us: int, per_us: float, midnights_us: Ints
) -> None:
    """Add `per_us` for each microsecond of a span to the day it lies in, which is near `day`."""
    while from_us < midnights_us[day]:
        day -= 1
    while from_us < to_us:
        until_us = max(min(to_us, midnights_us[day + 1]), from_us)
        by_day[day, column] += round(per_us * (until_us - from_us))
        from_us, day = until_us, day + 1
