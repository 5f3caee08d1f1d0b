"""Paces a gap on the road by the speeds read at its ends.

A speed at a corner means more than the same speed on a straight, so the route is cut into short
cells, each with an effort for its metres and its bend. The car's rate of effort then follows the
curve between the rates at the two fixes.
"""

import math

import numpy as np

from trajlib.core.arrays import Floats, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.readings import speed_at
from trajlib.core.routes import Places, Routes, route_m_at
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE, Vertices, segment_at
from trajlib.recovery.curves import forward_share
from trajlib.recovery.interface import Queries
from trajlib.recovery.pacing import clock_at

CELL_M = 12.0
MOST_CELLS = 1000
BRAKING_CELLS = 2  # On either side of a corner, and beyond each end of the gap.
CORNER_M_PER_RADIAN = 30.0
GENTLE_RADIANS = 0.15  # Between two cells. A car takes this without slowing.
SHARPEST_RADIANS = 1.6
# A speed lasts about this long. A longer gap holds more stops, so there it lasts less.
SPEED_MEMORY_S = 40.0
FORGETTING_POWER = 1.6
# The map's usual pace counts half in a gap this long. In a short one the speeds say more.
MAP_PACE_GAP_S = 60.0


@kernel
def pace_by_speeds(
    vertices: Vertices,
    routes: Routes,
    clock_s: Floats,
    trips: Trips,
    fixes: Places,
    queries: Queries,
    places: Places,
) -> None:
    """Move the `places` inside each gap that stays on the road and has a speed at either end."""
    legs = routes.legs
    scratch = np.empty((3, MOST_CELLS + 2 * BRAKING_CELLS + 1))
    effort_m = np.empty(MOST_CELLS + 1)
    for trip in range(len(trips.offsets) - 1):
        own_legs = legs[routes.offsets[trip] : routes.offsets[trip + 1]]
        own_clock_s = clock_s[routes.offsets[trip] : routes.offsets[trip + 1]]
        query = queries.offsets[trip]
        for fix in range(trips.offsets[trip], trips.offsets[trip + 1] - 1):
            first = query + 1
            while queries.fix[query] == fix:
                query += 1
            if first == query or not _is_paced(legs, trips, fixes, fix):
                continue
            start_m = route_m_at(legs, fixes.leg[fix], fixes.along_m[fix])
            length_m = route_m_at(legs, fixes.leg[fix + 1], fixes.along_m[fix + 1]) - start_m
            if length_m <= 0:
                continue
            gap_s = (trips.time_us[fix + 1] - trips.time_us[fix]) / US_PER_S
            cells = min(math.ceil(length_m / CELL_M), MOST_CELLS)
            cell_m = length_m / cells
            leg = fixes.leg[fix] - routes.offsets[trip]
            _survey(vertices, own_legs, own_clock_s, leg, start_m, cell_m, cells, scratch)
            _add_up_efforts(scratch, cell_m, cells, gap_s / (gap_s + MAP_PACE_GAP_S), effort_m)
            first_effort_m = effort_m[1]
            last_effort_m = effort_m[cells] - effort_m[cells - 1]
            mean_effort_mps = effort_m[cells] / gap_s
            start = _haste(trips, fix, first_effort_m / cell_m / mean_effort_mps)
            end = _haste(trips, fix + 1, last_effort_m / cell_m / mean_effort_mps)
            tension = (gap_s / SPEED_MEMORY_S) ** FORGETTING_POWER
            cell = 0
            for inside in range(first, query):
                share = (queries.time_us[inside] - trips.time_us[fix]) / US_PER_S / gap_s
                spent_m = forward_share(share, tension, start, end) * effort_m[cells]
                while cell + 1 < cells and effort_m[cell + 1] < spent_m:
                    cell += 1
                within = (spent_m - effort_m[cell]) / (effort_m[cell + 1] - effort_m[cell])
                _advance(legs, places, inside, start_m + (cell + within) * cell_m, query)


@inlined
def _haste(trips: Trips, fix: int, share_per_mps: float) -> float:
    """Give how much faster than its mean the effort grows at a fix, or 0 if no speed was read."""
    speed_mps = speed_at(trips.readings, fix)
    return 0.0 if math.isnan(speed_mps) else speed_mps * share_per_mps - 1


@inlined
def _is_paced(legs: Records, trips: Trips, fixes: Places, fix: int) -> bool:
    for leg in legs[fixes.leg[fix] : fixes.leg[fix + 1] + 1]:
        if leg.edge == NO_EDGE:
            return False
    return not (
        math.isnan(speed_at(trips.readings, fix)) and math.isnan(speed_at(trips.readings, fix + 1))
    )


@inlined
def _survey(
    vertices: Vertices,
    legs: Records,
    clock_s: Floats,
    leg: int,
    start_m: float,
    cell_m: float,
    cells: int,
    scratch: Floats,
) -> None:
    """Write the route's bearing and usual clock at each cell's ends, with a few to either side."""
    bearing = scratch[0]
    usual_s = scratch[1]
    from_m = start_m - BRAKING_CELLS * cell_m
    while leg > 0 and legs[leg].route_m > from_m and legs[leg - 1].edge != NO_EDGE:
        leg -= 1
    for mark in range(cells + 2 * BRAKING_CELLS + 1):
        route_m = from_m + mark * cell_m
        while (
            leg + 1 < len(legs)
            and legs[leg + 1].route_m <= route_m
            and legs[leg + 1].edge != NO_EDGE
        ):
            leg += 1
        along_m = legs[leg].from_m + route_m - legs[leg].route_m
        a = segment_at(
            vertices, legs[leg].edge, min(max(along_m, legs[leg].from_m), legs[leg].to_m)
        )
        bearing[mark] = math.atan2(
            vertices.y[a + 1] - vertices.y[a], vertices.x[a + 1] - vertices.x[a]
        )
        usual_s[mark] = clock_at(legs, clock_s, leg, along_m)


@inlined
def _add_up_efforts(
    scratch: Floats, cell_m: float, cells: int, map_share: float, effort_m: Floats
) -> None:
    """Write the effort up to each cell's start, and the whole last, in metres of plain road."""
    bearing = scratch[0]
    usual_s = scratch[1]
    own_m = scratch[2]
    marks = cells + 2 * BRAKING_CELLS
    mean_s = max((usual_s[marks] - usual_s[0]) / marks, 1e-9)
    for cell in range(marks):
        bend = abs((bearing[cell + 1] - bearing[cell] + math.pi) % (2 * math.pi) - math.pi)
        usual_share = max(usual_s[cell + 1] - usual_s[cell], 0.0) / mean_s
        own_m[cell] = cell_m * (1 + map_share * (usual_share - 1))
        if bend > GENTLE_RADIANS:
            own_m[cell] += CORNER_M_PER_RADIAN * min(bend, SHARPEST_RADIANS)
    effort_m[0] = 0.0
    for cell in range(cells):
        around_m = 0.0
        for other in range(cell, cell + 2 * BRAKING_CELLS + 1):
            around_m += own_m[other]
        effort_m[cell + 1] = effort_m[cell] + around_m / (2 * BRAKING_CELLS + 1)


@inlined
def _advance(legs: Records, places: Places, query: int, route_m: float, next_fix: int) -> None:
    """Put a query so far along its route: not behind the one before, nor past the next fix's."""
    leg = places.leg[query - 1]
    least_m = places.along_m[query - 1]
    while leg < places.leg[next_fix] and legs[leg + 1].route_m < route_m:
        leg += 1
        least_m = legs[leg].from_m
    most_m = places.along_m[next_fix] if leg == places.leg[next_fix] else legs[leg].to_m
    places.leg[query] = leg
    places.along_m[query] = min(
        max(legs[leg].from_m + route_m - legs[leg].route_m, least_m), most_m
    )
