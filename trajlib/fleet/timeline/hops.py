"""A vehicle's fixes in order, whichever trips they are of, and what each hop between them was."""

from typing import NamedTuple

import numpy as np

from trajlib.cleaning.faults import RawFixes, are_within, elapsed_s, is_drivable
from trajlib.cleaning.splitting import (
    REMEMBERED_OCCUPIED_US,
    STRAY_RADII,
    is_signal_gap,
    mark_stays,
)
from trajlib.config.kernel_settings import Rules
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.occupied_values import UNKNOWN, UNRECOGNIZED
from trajlib.core.reasons import Boundary
from trajlib.core.trips import MAX_GAP_US

BOARDING_US = 60 * US_PER_S
# A vehicle that gets no further than this in a step of MIN_CREEP_S or more has crept along a queue.
CREEP_MPS = 0.5
MAX_CREEP_M = 1000.0
MIN_CREEP_S = 300.0
MIN_UNSEEN_MPS = 3.0  # In a straight line, which is about half of a taxi's mean speed in town.


class Hops(NamedTuple):
    """Fixes in order of vehicle and time. The flags are of the hop that ends at each."""

    fixes: RawFixes  # Their `occupied` holds the last value given, where they gave none.
    offsets: Ints
    is_heard: Bools  # Short enough to count as driving, if it is not in a stay.
    is_silent: Bools
    is_still: Bools
    is_outside_fares: Bools  # Between two named trips, or a silence that ends a trip.
    is_jump: Bools


@kernel
def describe_hops(
    fixes: RawFixes,
    offsets: Ints,
    trip: Ints,
    is_driving: Bools,
    is_jump: Bools,
    rules: Rules,
    trips_are_named: bool,
) -> Hops:
    """Classify the hops of sorted `fixes`. `trip` has a number for each one's trip, or else -1."""
    is_heard, is_silent, is_outside_fares = np.zeros((3, len(trip)), np.bool_)
    boundary = np.zeros(len(trip), np.int8)
    rows = np.arange(len(trip))
    for vehicle in range(len(offsets) - 1):
        first, end = offsets[vehicle], offsets[vehicle + 1]
        known_us = fixes.time_us[first] if first < end else 0
        for fix in range(first + 1, end):
            hop_us = fixes.time_us[fix] - fixes.time_us[fix - 1]
            is_silent[fix] = is_signal_gap(fixes, rows[first:end], fix - first, rules.trip_gap_s)
            is_in_trip = trip[fix] == trip[fix - 1] >= 0 and hop_us <= MAX_GAP_US
            # Cleaning does not see the hop between two named trips.
            is_jump[fix] |= not is_in_trip and not is_drivable(
                fixes, fix - 1, fix, rules.max_speed_mps
            )
            is_heard[fix] = not is_silent[fix] or (
                not is_jump[fix] and _is_driving_unseen(fixes, fix, rules.off_duty_s)
            )
            is_outside_fares[fix] = not is_in_trip and (
                is_silent[fix] or (trips_are_named and not is_jump[fix])
            )
            if is_jump[fix] or hop_us >= rules.off_duty_s * US_PER_S:
                boundary[fix] = Boundary.SILENCE.value
            elif _is_waiting_unseen(fixes, fix, is_silent[fix], rules.stay_radius_m):
                boundary[fix] = Boundary.STAY.value
            if fixes.occupied[fix] != UNKNOWN:
                known_us = fixes.time_us[fix]
            elif fixes.time_us[fix] - known_us <= REMEMBERED_OCCUPIED_US:
                fixes.occupied[fix] = fixes.occupied[fix - 1]
        # Half the shortest wait may be all that a sparse feed sees of it.
        seen_s, span = rules.shortest_wait_s / 2, slice(first, end)
        mark_stays(fixes, rows[span], is_driving[span], seen_s, rules.stay_radius_m, boundary[span])
    fixes.occupied[fixes.occupied == UNRECOGNIZED] = UNKNOWN
    is_still = boundary == Boundary.STAY.value
    return Hops(fixes, offsets, is_heard, is_silent, is_still, is_outside_fares, is_jump)


@inlined
def _is_driving_unseen(fixes: RawFixes, fix: int, off_duty_s: float) -> bool:
    """Return whether the silence before `fix` is short, or its distance needs most of its time."""
    hop_s = elapsed_s(fixes, fix - 1, fix)
    is_far = hop_s < off_duty_s and not are_within(fixes, fix - 1, fix, MIN_UNSEEN_MPS * hop_s)
    return hop_s * US_PER_S <= MAX_GAP_US or is_far


@inlined
def _is_waiting_unseen(fixes: RawFixes, fix: int, is_silent: bool, radius_m: float) -> bool:
    """Return whether the long hop to `fix` ends where it began, or a creep further on."""
    hop_s = elapsed_s(fixes, fix - 1, fix)
    creep_m = min(CREEP_MPS * hop_s, MAX_CREEP_M) if hop_s >= MIN_CREEP_S else 0.0
    # A receiver that wakes takes a while to find itself.
    limit_m = max(creep_m, STRAY_RADII * radius_m * is_silent)
    return limit_m > 0 and are_within(fixes, fix - 1, fix, limit_m)


@inlined
def change_us(hops: Hops, fix: int) -> int:
    """Give when, in the hop that ends at a fix, the last fix's `occupied` gives way to its own."""
    from_us, to_us = hops.fixes.time_us[fix - 1], hops.fixes.time_us[fix]
    fare_us = (to_us - from_us) // 2
    if hops.is_still[fix]:  # No passenger sits through a long wait.
        fare_us = min(fare_us, BOARDING_US)
    return int(from_us + fare_us if hops.fixes.occupied[fix - 1] == 1 else to_us - fare_us)


@inlined
def occupied_in_hop(hops: Hops, fix: int, end: int) -> int:
    """Give `occupied` near one end of the hop that ends at a fix."""
    said = int(hops.fixes.occupied[end])
    return min(said, 0) if hops.is_outside_fares[fix] else said
