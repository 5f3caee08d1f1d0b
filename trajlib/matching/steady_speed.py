"""The hypothesis that a gap was driven at the speed of the gaps before and after it.

On a winding road the straight line between two fixes says little of the distance driven, so the
neighbouring gaps are measured along their routes.
"""

import math
from typing import NamedTuple

from trajlib.config.kernel_settings import Tuning
from trajlib.core.arrays import Records
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.core.readings import speed_at
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.states import JUMP, Fixes, Roads, apart_m, apart_s, mirrored_m
from trajlib.roads.grid import nearest_feet
from trajlib.roads.router import Limits, label_ends, parts_of
from trajlib.roads.search import UNREACHED

MAX_EMISSION_COST = 3.0  # A fix that costs more is too far from its road to vouch for a long route.
WINDING_RATIO = 1.4  # Up to this multiple of the straight line, the direct hypothesis is enough.
WINDING_STRAIGHTNESS = 0.5  # After a less straight gap, the hypothesis is always tried.
SAME_STREET_COST = 1.5  # A candidate within this of the likeliest fits the fix as well.
MIN_SPEED_MPS = 0.1  # Keeps the expected length positive, as it divides a cost.
LOOKAHEAD_GAPS = 2  # How many of the following gaps are routed to measure the speed.
# Added to both lengths of a straightness, so that a corner or noise does not count as winding.
SMALL_BEND_M = 100.0
# Streets this much further from a fix than the nearest one may also end a neighbouring gap.
LOOKAHEAD_MARGIN_M = 10.0
# Limits the search of a neighbouring gap: metres of route cost per second of the gap.
LOOKAHEAD_COST_M_PER_S = 80.0


class Progress(NamedTuple):
    """How a gap was driven."""

    speed_mps: float  # Along its route; NaN if there is no such gap.
    straightness: float  # Its straight line over its route's length.


@inlined
def weigh_steady_hypothesis(
    roads: Roads,
    tuning: Tuning,
    fixes: Fixes,
    states: Records,
    source: int,
    fix: int,
    end: int,
    targets: Records,
) -> tuple[float, float]:
    """Return the prior cost and the speed of a steady drive from `states[source]` to `fix`.

    The cost is lower where the neighbouring gaps wind too. It is infinite if `targets` already
    have a cheaper way in, or if nothing suggests a long route, which spares most gaps the searches.
    """
    best = targets[0]
    for target in targets:
        if target.nats < best.nats:
            best = target
    direct_cost = best.nats - states[source].nats - targets[0].emission_cost
    if direct_cost <= tuning.steady_cost * tuning.min_straightness:
        return math.inf, 0.0
    progress = _get_progress_before(fixes, states, source)
    if direct_cost <= tuning.steady_cost * progress.straightness:
        return math.inf, 0.0
    if max(states[source].emission_cost, targets[0].emission_cost) > MAX_EMISSION_COST:
        return math.inf, 0.0
    straightness = progress.straightness
    # After a direct gap, a route that reaches the nearest street and beats a break is settled.
    is_settled = direct_cost < tuning.settled_cost and straightness > WINDING_STRAIGHTNESS
    if is_settled and best.emission_cost <= targets[0].emission_cost + SAME_STREET_COST:
        return math.inf, 0.0
    straight_m = apart_m(fixes, int64(states[source].fix), fix)
    elapsed_s = apart_s(fixes, int64(states[source].fix), fix)
    is_indirect = best.link == JUMP or _is_winding(straight_m, best.step_m)
    if is_indirect or math.isnan(progress.speed_mps):
        progress = _estimate_progress(roads, fixes, progress, fix, end)
    speed_mps = progress.speed_mps
    if math.isnan(speed_mps):
        speed_mps = roads.speed_mps[targets[0].edge]
    if not (is_indirect or _is_winding(straight_m, speed_mps * elapsed_s)):
        return math.inf, 0.0
    straightness = max(min(straightness, progress.straightness), tuning.min_straightness)
    return tuning.steady_cost * straightness, max(speed_mps, MIN_SPEED_MPS)


@inlined
def _is_winding(straight_m: float, route_m: float) -> bool:
    return route_m > WINDING_RATIO * straight_m + SMALL_BEND_M


@inlined
def _compute_progress(fixes: Fixes, start: int, stop: int, route_m: float) -> Progress:
    straight_m = apart_m(fixes, start, stop)
    route_m = max(route_m, straight_m, 1.0)
    return Progress(
        route_m / apart_s(fixes, start, stop),
        (straight_m + SMALL_BEND_M) / (route_m + SMALL_BEND_M),
    )


@inlined
def _get_progress_before(fixes: Fixes, states: Records, state: int) -> Progress:
    """Return the progress of the step into `states[state]`."""
    before = states[state].before
    if before < 0:
        return Progress(math.nan, 1.0)
    start, stop = int64(states[before].fix), int64(states[state].fix)
    return _compute_progress(fixes, start, stop, states[state].step_m)


@borrowing
def _estimate_progress(
    roads: Roads, fixes: Fixes, before: Progress, fix: int, end: int
) -> Progress:
    """Return the fastest progress that the neighbours and readings of the gap up to `fix` show.

    One misplaced fix inflates the routes both into and out of it, so of the two gaps after `fix`
    only the slower counts.
    """
    after = Progress(math.nan, 1.0)
    for start in range(fix, min(fix + LOOKAHEAD_GAPS, end - 1)):
        route_m = _measure_route_m(roads, fixes, start)
        progress = _compute_progress(fixes, start, start + 1, route_m)
        if start == fix or progress.speed_mps < after.speed_mps:
            after = progress
        if after.speed_mps <= before.speed_mps:
            break
    read_mps = (speed_at(fixes.readings, fix - 1) + speed_at(fixes.readings, fix)) / 2
    fastest = _select_faster(before, after)
    return _select_faster(fastest, Progress(read_mps, fastest.straightness))


@inlined
def _select_faster(a: Progress, b: Progress) -> Progress:
    return b if math.isnan(a.speed_mps) or b.speed_mps > a.speed_mps else a


@inlined
def _measure_route_m(roads: Roads, fixes: Fixes, fix: int) -> float:
    """Return the length of the cheapest route from `fix` to the next, or 0 if none."""
    graph = roads.router.graph
    start_count = _list_ends(roads, fixes, fix)
    starts = roads.starts[:start_count]
    for index, start in enumerate(starts):
        start.edge = roads.ends[index].edge
        start.cost_m = max(int(graph.length_m[start.edge]) - roads.ends[index].tail_m, 0)
    ends = roads.ends[: _list_ends(roads, fixes, fix + 1)]
    if not (len(starts) and len(ends)):
        return 0.0
    max_cost_m = int(LOOKAHEAD_COST_M_PER_S * apart_s(fixes, fix, fix + 1))
    route_m = math.inf
    for start in starts:
        for end in ends:
            ahead_m = start.cost_m + end.tail_m - graph.length_m[start.edge]
            # A small step backwards is noise, and not a drive round the block.
            if start.edge == end.edge and ahead_m > -2 * LOOKAHEAD_MARGIN_M:
                route_m = min(route_m, abs(ahead_m))
    if route_m == math.inf:
        x, y = float(fixes.x[fix + 1]), float(fixes.y[fix + 1])
        label_ends(roads.router, starts, ends, x, y, Limits(max_cost_m, int64(0)))
        for end in ends:
            if end.label != UNREACHED:
                index, _, between_m = parts_of(starts, end.label)
                route_m = min(route_m, starts[index].cost_m + between_m + end.tail_m)
    return route_m if route_m < math.inf else 0.0


@borrowing
def _list_ends(roads: Roads, fixes: Fixes, fix: int) -> int:
    """Fill `roads.ends` with the lawful edges nearest to `fix`; return their count."""
    graph = roads.router.graph
    x, y = float(fixes.x[fix]), float(fixes.y[fix])
    count = 0
    for foot in roads.feet[: nearest_feet(roads.grid, x, y, LOOKAHEAD_MARGIN_M, roads.feet)]:
        roads.ends[count].edge = foot.edge
        roads.ends[count].tail_m = int(foot.along_m)
        count += 1
        if graph.twin[foot.edge] != NO_EDGE:
            roads.ends[count].edge = graph.twin[foot.edge]
            roads.ends[count].tail_m = int(mirrored_m(graph, foot.edge, foot.along_m))
            count += 1
    return count
