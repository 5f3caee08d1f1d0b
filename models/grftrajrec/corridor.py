"""Finds a gap's corridor: the edges on routes between its fixes that a car had the time for.

Each edge of it is a stop, with the usual time before, on and after it along the best route through
it, and the share of the likely routes that use it. The work follows the gap's size, not the map's.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, int64, kernel
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.pacing import OFF_MAP_S_PER_M
from trajlib.roads.alternatives import Searches, Slack, cost_via, explore, plateau_m
from trajlib.roads.search import HALF, TOUCHED, Search
from trajlib_models.common.learned_map.edge_statistics import EdgeStatistics
from trajlib_models.common.learned_map.pieces import Gaps

FASTEST_MPS = 45.0
SLACK = Slack(base_m=150.0, share=0.25, most_m=1500.0)
TEMPERATURE_M = 50.0
TEMPERATURE_SHARE = 0.04
# A stop's columns. BEFORE, OWN and AFTER each start a clock: seconds, seconds standing, metres.
EDGE = 0
FROM_M = 1
TO_M = 2
FLOW = 3
EXTRA = 4
BEFORE = 5
OWN = 8
AFTER = 11
COLUMNS = 14
SECONDS, STANDING, METRES = range(3)
SOURCE, TARGET = 0, 1  # The first two stops.


class CorridorSearch(NamedTuple):
    """What finding corridors needs, with its working memory."""

    searches: Searches  # On the unfolded network, which has the via-way bans.
    original: Ints  # For each of its edges, the map's.
    statistics: EdgeStatistics
    cell_clock: Floats  # Running sums over the cells: seconds, and seconds standing.
    stop_of: Ints  # For each edge; -1 between gaps.

    @classmethod
    def of(cls, searches: Searches, original: Ints, statistics: EdgeStatistics) -> CorridorSearch:
        """Prepare for a map."""
        cells = np.c_[statistics.cell_s, statistics.cell_s * statistics.cell_standing]
        clock = np.vstack([[0, 0], np.cumsum(cells, 0, float)])
        return cls(searches, original, statistics, clock, np.full(len(original), -1, np.int32))


@inlined
def _clock_at(corridors: CorridorSearch, edge: int, along_m: float, hand: int) -> float:
    first, end = (
        corridors.statistics.cell_offsets[edge],
        corridors.statistics.cell_offsets[edge + 1],
    )
    cells = (end - first) * along_m / max(corridors.statistics.length_m[edge], 1e-9)
    cell = min(first + int(cells), end - 1)
    clock = corridors.cell_clock
    share = cells - (cell - first)
    return float(clock[cell, hand] + share * (clock[cell + 1, hand] - clock[cell, hand]))


@inlined
def _set_stop(
    corridors: CorridorSearch, stop: Floats, edge: int, from_m: float, to_m: float, band: int
) -> None:
    stop[:] = 0.0
    stop[EDGE] = edge
    stop[FROM_M] = from_m
    stop[TO_M] = to_m
    stop[OWN + METRES] = to_m - from_m
    if edge == NO_EDGE:
        stop[OWN + SECONDS] = (to_m - from_m) * OFF_MAP_S_PER_M
        return
    for hand in range(METRES):
        seconds = _clock_at(corridors, edge, to_m, hand) - _clock_at(corridors, edge, from_m, hand)
        stop[OWN + hand] = max(seconds, 0.0) * corridors.statistics.band_factor[band, edge]


@inlined
def _follow(stops: Floats, stop: int, neighbour: int, side: int) -> None:
    for hand in range(3):
        stops[stop, side + hand] = stops[neighbour, side + hand] + stops[neighbour, OWN + hand]


@kernel
def find_stops(corridors: CorridorSearch, gaps: Gaps, fix: int, elapsed_s: float) -> Floats:
    """Give the stops of the gap after a fix.

    A gap that leaves the map or turns round in mid-street has only the matcher's route.
    """
    first = gaps.fixes.leg[fix]
    last = gaps.fixes.leg[fix + 1]
    band = gaps.band[fix]
    legs = gaps.routes.legs
    route = np.empty((last - first + 1, COLUMNS))
    is_plain = last > first
    for i in range(first, last + 1):
        from_m = gaps.fixes.along_m[fix] if i == first else legs[i].from_m
        to_m = gaps.fixes.along_m[fix + 1] if i == last else legs[i].to_m
        _set_stop(corridors, route[i - first], int64(legs[i].edge), from_m, to_m, band)
        is_plain &= legs[i].edge != NO_EDGE and (i == first or legs[i].from_m == 0)
    if is_plain and len(route) > 2 and legs[first].edge != legs[last].edge:
        ends = gaps.unfolded_edge[first], gaps.unfolded_edge[last]
        stops = _between(corridors, ends, route[0], route[-1], band, FASTEST_MPS * elapsed_s)
        if len(stops) > 2:
            return _fold_stops(corridors, stops)
    route[:, FLOW] = 1.0
    for i in range(1, len(route)):
        _follow(route, i, i - 1, BEFORE)
        _follow(route, len(route) - 1 - i, len(route) - i, AFTER)
    return route


@kernel
def _between(
    corridors: CorridorSearch,
    ends: tuple[int, int],
    start: Floats,
    end: Floats,
    band: int,
    longest_m: float,
) -> Floats:
    searches, stop_of = corridors.searches, corridors.stop_of
    source, target = ends
    back = searches.back
    limit_m = explore(searches, source, target, SLACK)
    least_m = searches.out.label[target] >> HALF
    count = 2
    stops = np.empty((back.counts[TOUCHED] + 2, COLUMNS))
    stops[SOURCE] = start
    stops[TARGET] = end
    weight = np.zeros(len(stops))
    for touched in back.touched[: back.counts[TOUCHED]]:
        edge = int64(touched)
        if edge != source and edge != target and cost_via(searches, edge) <= limit_m:
            length_m = float(searches.forward.length_m[edge])
            _set_stop(corridors, stops[count], corridors.original[edge], 0.0, length_m, band)
            stops[count, EDGE] = edge
            extra = (cost_via(searches, edge) - least_m) / (
                TEMPERATURE_M + TEMPERATURE_SHARE * least_m
            )
            # Each plateau stands for one route, which is the likelier the more of it is its own.
            distinctness = min(plateau_m(searches, edge) / (0.3 * least_m + 1), 1.0)
            stops[count, EXTRA], weight[count] = extra, math.exp(-extra) * distinctness
            stop_of[edge] = count
            count = count + 1
    stops = stops[:count]
    weight = weight[:count] / max(weight.sum(), 1e-9)
    _walk_tree(searches.out, stop_of, stops, weight, int64(SOURCE), int64(BEFORE))
    _walk_tree(back, stop_of, stops, weight, int64(TARGET), int64(AFTER))
    is_in_reach = np.ones(count, np.bool_)
    cheapest = -1
    for i in range(2, count):
        stop_of[int(stops[i, EDGE])] = -1
        stops[i, FLOW] -= weight[i]
        route_m = stops[i, BEFORE + METRES] + stops[i, OWN + METRES] + stops[i, AFTER + METRES]
        is_in_reach[i] = route_m <= longest_m
        cheapest = i if is_in_reach[i] and stops[i, EXTRA] == 0 else cheapest
    if cheapest < 0:
        return stops[:0]
    for hand in range(3):
        total = (
            stops[cheapest, BEFORE + hand]
            + stops[cheapest, OWN + hand]
            + stops[cheapest, AFTER + hand]
        )
        stops[SOURCE, AFTER + hand] = max(total - stops[SOURCE, OWN + hand], 0.0)
        stops[TARGET, BEFORE + hand] = max(total - stops[TARGET, OWN + hand], 0.0)
    stops[:2, FLOW] = 1.0
    return stops[is_in_reach]


@kernel
def _fold_stops(corridors: CorridorSearch, stops: Floats) -> Floats:
    """Merge the inner stops on copies of one edge into the cheapest, with the flow of them all."""
    stop_of = corridors.stop_of
    count = 2
    for i in range(2, len(stops)):
        edge = corridors.original[int(stops[i, EDGE])]
        stops[i, EDGE] = edge
        merged = stop_of[edge]
        if merged < 0:
            stop_of[edge] = count
            stops[count] = stops[i]
            count += 1
            continue
        flow = stops[merged, FLOW] + stops[i, FLOW]
        if stops[i, EXTRA] < stops[merged, EXTRA]:
            stops[merged] = stops[i]
        stops[merged, FLOW] = flow
    for i in range(2, count):
        stop_of[int(stops[i, EDGE])] = -1
    return stops[:count]


@kernel
def _walk_tree(
    search: Search, stop_of: Ints, stops: Floats, weight: Floats, root: int, side: int
) -> None:
    """Add up the clocks outwards from a tree's root, and the routes' weights back towards it."""
    edges = stops[2:, EDGE].astype(np.int64)
    order = np.argsort(search.label[edges]) + 2
    parent = np.full(len(stops), root)
    flow = weight.copy()
    for stop in order:
        before = search.parent[edges[stop - 2]]
        parent[stop] = stop_of[before] if before >= 0 else root
        if parent[stop] < 0:  # Rounding can leave an edge in the corridor without its parent.
            parent[stop], stops[stop, side + METRES] = root, math.inf
        else:
            _follow(stops, stop, parent[stop], side)
    for stop in order[::-1]:
        flow[parent[stop]] += flow[stop]
        stops[stop, FLOW] += flow[stop]
