"""Spreads the time between known places over a route, in proportion to the roads' usual pace.

The map only divides the time. How much there is to divide always comes from timestamps.
"""

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.interface import Queries
from trajlib.recovery.queries import at_times, latest_at

OFF_MAP_S_PER_M = 0.12
NO_PACE = np.empty(0)
NEIGHBOUR_PULL = 1.3
STANDING_PULL = 6.0
BRISK = 1.25
EASING_S = 120.0  # In gaps much longer than this, speeds at the ends say little of the middle.


@kernel
def usual_clock(routes: Routes, pace_s_per_m: Floats) -> Floats:
    """Give the usual seconds from the trip's start to each leg's start and end."""
    clock_s = np.empty((len(routes.legs), 2))
    for trip in range(len(routes.offsets) - 1):
        now_s = 0.0
        for i in range(routes.offsets[trip], routes.offsets[trip + 1]):
            leg = routes.legs[i]
            clock_s[i, 0] = now_s
            if leg.edge == NO_EDGE:
                # Never nothing, so that a break with no distance still takes up its time.
                now_s += leg.to_m * OFF_MAP_S_PER_M + 1e-3
            else:
                now_s += (leg.to_m - leg.from_m) * pace_s_per_m[leg.edge]
            clock_s[i, 1] = now_s
    return clock_s


@inlined
def clock_at(legs: Records, clock_s: Floats, leg: int, along_m: float) -> float:
    """Read the usual clock at a place."""
    driven_m = legs[leg].to_m - legs[leg].from_m
    share = (along_m - legs[leg].from_m) / driven_m if driven_m > 0 else 1.0
    return float(clock_s[leg, 0] + share * (clock_s[leg, 1] - clock_s[leg, 0]))


@kernel
def travel(
    routes: Routes, pace_s_per_m: Floats, trips: Trips, fixes: Places, queries: Queries, eases: bool
) -> Places:
    """Place each query between the fixes on either side of it.

    With `eases`, speed changes smoothly from one gap to the next instead of at the fix.
    """
    legs = routes.legs
    clock_s = usual_clock(routes, pace_s_per_m)
    fix_s = np.empty(len(fixes.leg))
    for fix in range(len(fix_s)):
        fix_s[fix] = clock_at(legs, clock_s, fixes.leg[fix], fixes.along_m[fix])
    places = Places(np.empty(len(queries.fix), np.int64), np.empty(len(queries.fix)))
    for trip in range(len(trips.offsets) - 1):
        leg, along_m = 0, 0.0
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            fix = queries.fix[query]
            elapsed_us = queries.time_us[query] - trips.time_us[fix]
            if elapsed_us == 0:
                leg, along_m = fixes.leg[fix], fixes.along_m[fix]
            else:
                share = elapsed_us / (trips.time_us[fix + 1] - trips.time_us[fix])
                if eases:
                    share = _eased(trips, trip, fix_s, fix, share)
                now_s = fix_s[fix] + share * (fix_s[fix + 1] - fix_s[fix])
                while leg < fixes.leg[fix + 1] and clock_s[leg, 1] < now_s:
                    leg, along_m = leg + 1, legs[leg + 1].from_m
                share = (now_s - clock_s[leg, 0]) / max(clock_s[leg, 1] - clock_s[leg, 0], 1e-9)
                reached_m = legs[leg].from_m + share * (legs[leg].to_m - legs[leg].from_m)
                limit_m = fixes.along_m[fix + 1] if leg == fixes.leg[fix + 1] else legs[leg].to_m
                along_m = min(max(along_m, reached_m), limit_m)
            places.leg[query] = leg
            places.along_m[query] = along_m
    return places


def travel_between(
    routes: Routes,
    pace_s_per_m: Floats,
    offsets: Ints,
    time_us: Ints,
    known: Places,
    queries: Queries,
) -> Places:
    """Place queries between places known at other times, which the queries need not include."""
    timed = Trips(offsets, time_us, known.along_m, known.along_m)  # Only the times are read.
    both = at_times(timed, queries.time_us, queries.offsets[:-1], queries.offsets[1:])
    places = travel(routes, pace_s_per_m, timed, known, both, False)
    query = latest_at(queries, both.offsets, both.time_us)
    return Places(places.leg[query], places.along_m[query])


@inlined
def _briskness(trips: Trips, fix_s: Floats, fix: int) -> float:
    """Give a gap's speed as a multiple of the usual one, and never quite zero."""
    elapsed_s = (trips.time_us[fix + 1] - trips.time_us[fix]) / US_PER_S
    return float(max(fix_s[fix + 1] - fix_s[fix], 0.0) / elapsed_s + 0.05)


@inlined
def _eased(trips: Trips, trip: int, fix_s: Floats, fix: int, share: float) -> float:
    """Bend a share of a gap's time into a share of its route, with a cubic Hermite curve."""
    own = _briskness(trips, fix_s, fix)
    # Time to spare in a trip's first or last gap was most likely spent standing at its end.
    start = end = -STANDING_PULL * max(1 - own / BRISK, 0.0)
    if fix > trips.offsets[trip]:
        before = _briskness(trips, fix_s, fix - 1)
        start = NEIGHBOUR_PULL * (before - own) / (before + own)
    if fix + 2 < trips.offsets[trip + 1]:
        after = _briskness(trips, fix_s, fix + 1)
        end = NEIGHBOUR_PULL * (after - own) / (after + own)
    reach = EASING_S / (EASING_S + (trips.time_us[fix + 1] - trips.time_us[fix]) / US_PER_S)
    start, end = max(start * reach, -2.0), max(end * reach, -2.0)
    return float(share + share * (1 - share) * (start * (1 - share) - end * share))
