"""Finds the few sensible routes across a long gap, and puts the chosen one into the trip's route.

The cheapest routes out of the source and those into the target form two trees. Wherever both trees
follow the same stretch of road (a plateau), the way through it has no needless detour; the longer
the plateau, the more it is a route of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.jit import borrowing, inlined, int64, kernel
from trajlib.core.reach import compute_reach_m
from trajlib.core.routes import LEG, Places, Routes, add_up
from trajlib.core.vertices import NO_EDGE
from trajlib.roads.alternatives import (
    Searches,
    Slack,
    cost_via,
    explore,
    measure_length_via,
    plateau_m,
)
from trajlib.roads.search import HALF, TOUCHED, Graph, find_turn
from trajlib_models.common.learned_map.edge_statistics import EdgeStatistics
from trajlib_models.common.learned_map.pieces import Gaps

OPTIONS = 4
MARKS = 9
MAX_EDGES = 1024
SLACK = Slack(base_m=150.0, share=0.25, most_m=2000.0)
SHORTEST_PLATEAU_M = 60
# The facts of an option.
COST, PLATEAU, LENGTH, USUAL, TRAFFIC, RAREST, SHARED = range(7)
FACTS = SHARED + 1


class Options(NamedTuple):
    """By gap, then by option, of which the first is the cheapest. An unused one has no cost."""

    facts: Floats
    marks: Floats  # Where a car usually is at even shares of the time, the gap's ends included.
    path_offsets: Ints
    path: Ints


class Bans(NamedTuple):
    """What is needed of the unfolded network, on which the routes are searched."""

    original: Ints  # By edge: the map's edge that it stands for.
    is_banned: Bools  # By turn, with those that complete a via-way ban.


@kernel
def can_vary(gaps: Gaps) -> Ints:
    """Keep the gaps that cross some junctions, stay on the map and start with no U-turn."""
    legs = gaps.routes.legs
    is_plain = np.ones(len(gaps.first_fix), np.bool_)
    for gap, fix in enumerate(gaps.first_fix):
        first, last = gaps.fixes.leg[fix], gaps.fixes.leg[fix + 1]
        is_plain[gap] = 2 < last - first < MAX_EDGES
        for leg in range(first, last + 1):
            if legs[leg].edge == NO_EDGE or (leg > first and legs[leg].from_m > 0):
                is_plain[gap] = False
    return gaps.first_fix[is_plain]


@kernel
def list_options(
    searches: Searches, bans: Bans, statistics: EdgeStatistics, gaps: Gaps, elapsed_s: Floats
) -> Options:
    """Find and describe the routes that a car could drive in each gap's `elapsed_s`.

    No fix shows that a ban was broken, so no option breaks more of them than the cheapest does.
    """
    count = len(gaps.first_fix)
    facts = np.zeros((count, OPTIONS, FACTS), np.float32)
    marks = np.zeros((count, OPTIONS, MARKS, 2), np.float32)
    offsets = np.zeros(count * OPTIONS + 1, np.int64)
    path = np.empty(0, np.int32)
    plateaus = np.empty((OPTIONS + 1, 3), np.int64)
    on_cheapest = np.full(len(statistics.length_m), -1)
    for gap, fix in enumerate(gaps.first_fix):
        source = gaps.unfolded_edge[gaps.fixes.leg[fix]]
        target = gaps.unfolded_edge[gaps.fixes.leg[fix + 1]]
        ends_m = searches.forward.length_m[source] - gaps.fixes.along_m[fix]
        ends_m += gaps.fixes.along_m[fix + 1]
        max_length_m = compute_reach_m(np.float64(elapsed_s[gap])) - ends_m
        found = _find_plateaus(searches, source, target, max_length_m, plateaus)
        max_ban_count = 0
        for option in range(OPTIONS):
            start = end = offsets[gap * OPTIONS + option]
            if start + MAX_EDGES > len(path):
                path = np.concatenate((path, np.empty(start + MAX_EDGES, np.int32)))
            if option < found:
                end += _path_through(searches, plateaus[option, 1], path[start : start + MAX_EDGES])
            if end > start:
                ban_count = _count_bans(searches.forward, bans, source, path[start:end], target)
                if option == 0:
                    max_ban_count = ban_count
                elif ban_count > max_ban_count:
                    end = start
            for i in range(start, end):
                path[i] = bans.original[path[i]]
            offsets[gap * OPTIONS + option + 1] = end
            if end > start:
                fact = facts[gap, option]
                via = plateaus[option, 1]
                fact[COST], fact[PLATEAU] = cost_via(searches, via), plateaus[option, 2]
                for edge in path[start:end]:
                    on_cheapest[edge] = gap if option == 0 else on_cheapest[edge]
                    fact[SHARED] += statistics.length_m[edge] * (on_cheapest[edge] == gap)
                _describe(
                    searches.forward,
                    statistics,
                    gaps,
                    fix,
                    path[start:end],
                    fact,
                    marks[gap, option],
                )
    return Options(facts, marks, offsets, path)


@borrowing
def _find_plateaus(
    searches: Searches, source: int, target: int, max_length_m: float, plateaus: Ints
) -> int:
    """Fill rows of rank, last edge and cost, best first; return how many."""
    if explore(searches, source, target, SLACK) < 0:
        return 0
    back = searches.back
    found = 0
    least_m = searches.out.label[target] >> HALF
    for last in back.touched[: back.counts[TOUCHED]]:
        if last in (source, target) or measure_length_via(searches, last) > max_length_m:
            continue
        own_m = plateau_m(searches, last)
        extra_m = cost_via(searches, last) - least_m
        if own_m > 0 and (extra_m == 0 or own_m >= SHORTEST_PLATEAU_M):
            slot = found
            rank = extra_m - own_m - (extra_m == 0) * least_m
            while slot and plateaus[slot - 1, 0] > rank:
                for column in range(3):
                    plateaus[slot, column] = plateaus[slot - 1, column]
                slot -= 1
            plateaus[slot, 0] = rank
            plateaus[slot, 1] = last
            plateaus[slot, 2] = own_m
            found = min(found + 1, OPTIONS)
    return found


@inlined
def _path_through(searches: Searches, via: int, path: Ints) -> int:
    """Write the edges between source and target; return how many, or 0 if they do not fit."""
    count = 0
    edge = via
    while edge >= 0 and count < len(path):
        path[count], edge = edge, searches.out.parent[edge]
        count += 1
    for i in range(count // 2):
        path[i], path[count - 1 - i] = path[count - 1 - i], path[i]
    edge = searches.back.parent[via]
    while edge >= 0 and count < len(path):
        path[count], edge = edge, searches.back.parent[edge]
        count += 1
    return count if count < len(path) else 0


@inlined
def _count_bans(graph: Graph, bans: Bans, source: int, path: Ints, target: int) -> int:
    """Count the banned turns from `source` along `path` to `target`."""
    count = 0
    edge = source
    for onto in path:
        count += bans.is_banned[find_turn(graph, edge, int64(onto))]
        edge = int64(onto)
    return int(count + bans.is_banned[find_turn(graph, edge, target)])


@inlined
def _describe(
    graph: Graph,
    statistics: EdgeStatistics,
    gaps: Gaps,
    fix: int,
    path: Ints,
    fact: Floats,
    marks: Floats,
) -> None:
    legs = gaps.routes.legs
    places = gaps.fixes
    usual_s = statistics.usual_s[gaps.band[fix]]
    source = legs[places.leg[fix]].edge
    target = legs[places.leg[fix + 1]].edge
    reached_s = usual_s[source] * (1 - places.along_m[fix] / max(statistics.length_m[source], 1e-9))
    total_s = reached_s + usual_s[target] * places.along_m[fix + 1] / max(
        statistics.length_m[target], 1e-9
    )
    fact[RAREST] = math.inf
    for edge in path:
        total_s += usual_s[edge]
        fact[LENGTH] += statistics.length_m[edge]
        fact[TRAFFIC] += statistics.length_m[edge] * statistics.log_passes[edge]
        fact[RAREST] = min(fact[RAREST], statistics.log_passes[edge])
    fact[USUAL] = total_s
    i = 0
    for mark in range(MARKS):
        now_s = total_s * mark / (MARKS - 1)
        while i + 1 < len(path) and reached_s + usual_s[path[i]] < now_s:
            i, reached_s = i + 1, reached_s + usual_s[path[i]]
        edge = path[i]
        onto = path[i + 1] if i + 1 < len(path) else target
        share = min(max((now_s - reached_s) / max(usual_s[edge], 1e-9), 0.0), 1.0)
        marks[mark, 0] = graph.start_x[edge] + share * (graph.start_x[onto] - graph.start_x[edge])
        marks[mark, 1] = graph.start_y[edge] + share * (graph.start_y[onto] - graph.start_y[edge])


@kernel
def splice(
    statistics: EdgeStatistics, trips: Ints, gaps: Gaps, options: Options, chosen: Ints
) -> tuple[Routes, Places]:
    """Put each gap's chosen option in its route's place; `trips` are the fixes' offsets."""
    rows = np.arange(len(chosen)) * OPTIONS + chosen
    starts, ends = options.path_offsets[rows], options.path_offsets[rows + 1]
    old = gaps.routes.legs
    legs = np.empty(len(gaps.routes.legs) + (ends - starts).sum(), LEG)
    offsets, fix_leg = np.zeros_like(gaps.routes.offsets), np.empty_like(gaps.fixes.leg)
    count = copied = gap = 0
    for trip in range(len(trips) - 1):
        for fix in range(trips[trip], trips[trip + 1]):
            if gap < len(chosen) and gaps.first_fix[gap] == fix - 1:
                for edge in options.path[starts[gap] : ends[gap]]:
                    legs[count].edge = edge
                    legs[count].line = -1
                    legs[count].from_m, legs[count].to_m = 0.0, statistics.length_m[edge]
                    count = count + 1
                    copied = gaps.fixes.leg[fix]
                gap += 1
            while copied <= gaps.fixes.leg[fix]:
                legs[count] = old[copied]
                count, copied = count + 1, copied + 1
            fix_leg[fix] = count - 1
        offsets[trip + 1] = count
        add_up(legs[offsets[trip] : count])
    return Routes(offsets, legs[:count], gaps.routes.lines), Places(fix_leg, gaps.fixes.along_m)
