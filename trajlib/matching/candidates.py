"""Lists the directed edges that a fix may be on, and prices each by the fix and its readings."""

import math

from trajlib.config.kernel_settings import Tuning
from trajlib.core.arrays import Records
from trajlib.core.jit import inlined
from trajlib.core.readings import heading_at
from trajlib.core.vertices import NO_EDGE, Vertices, segment_at
from trajlib.matching.scoring import emission_cost, heading_cost, search_width, wrong_way_cost
from trajlib.matching.states import MAX_COPIES, Fixes, Roads
from trajlib.roads.grid import nearest_feet


@inlined
def list_candidates(
    roads: Roads,
    tuning: Tuning,
    fixes: Fixes,
    fix: int,
    noise_m: float,
    novelty: float,
    gap_s: float,
    states: Records,
) -> int:
    """Fill `states` with the directed edges near a fix, likeliest first; return how many.

    `novelty` is the share of the fix's error that the last fix's does not already hold.
    """
    wrong_way_nats = wrong_way_cost(tuning, gap_s)
    margin_nats = tuning.margin_nats * search_width(tuning, gap_s)
    margin_m = noise_m * margin_nats / tuning.tail_sigmas
    heading = heading_at(fixes.readings, fix)
    count = 0
    least_nats = math.inf
    for i in range(nearest_feet(roads.grid, fixes.x[fix], fixes.y[fix], margin_m, roads.feet)):
        foot = roads.feet[i]
        nats = back_nats = novelty * emission_cost(tuning, foot.distance_m / noise_m)
        if not math.isnan(heading):
            cosine = _cosine(roads.vertices, foot.edge, foot.along_m, heading)
            nats += heading_cost(tuning, cosine)
            back_nats += heading_cost(tuning, -cosine)
        foot_m = min(foot.along_m, roads.router.graph.length_m[foot.edge])
        count = _insert(states, count, foot.edge, foot_m, foot.aside_m, nats)
        back = roads.opposite[foot.edge]
        back_nats += wrong_way_nats * (roads.router.graph.twin[foot.edge] == NO_EDGE)
        least_nats = min(least_nats, nats, back_nats)
        if back != NO_EDGE and back_nats <= least_nats + margin_nats:
            back_m = max(roads.router.graph.length_m[back] - foot_m, 0.0)
            count = _insert(states, count, back, back_m, foot.aside_m, back_nats)
    return _add_copies(roads, states, count) if len(roads.next_copy) else count


@inlined
def _cosine(vertices: Vertices, edge: int, along_m: float, heading: float) -> float:
    """Give the cosine between a heading and an edge at a place."""
    a = segment_at(vertices, edge, along_m)
    dx, dy = vertices.x[a + 1] - vertices.x[a], vertices.y[a + 1] - vertices.y[a]
    return float((dx * math.sin(heading) + dy * math.cos(heading)) / max(math.hypot(dx, dy), 1e-9))


@inlined
def _insert(
    states: Records, count: int, edge: int, foot_m: float, aside_m: complex, nats: float
) -> int:
    slot = count
    while slot and states[slot - 1].emission_cost > nats:
        states[slot].edge = states[slot - 1].edge
        states[slot].foot_m = states[slot - 1].foot_m
        states[slot].emission_cost = states[slot - 1].emission_cost
        states[slot].aside_m = states[slot - 1].aside_m
        slot -= 1
    states[slot].edge = edge
    states[slot].foot_m = foot_m
    states[slot].aside_m = aside_m
    states[slot].emission_cost = nats
    return count + 1


@inlined
def _add_copies(roads: Roads, states: Records, count: int) -> int:
    """Follow each candidate with its next copy, which in turn is followed by its own."""
    most = count + MAX_COPIES
    slot = 0
    while slot < count < most:
        state = states[slot]
        copy = roads.next_copy[state.edge]
        if copy != NO_EDGE:
            count = _insert(states, count, copy, state.foot_m, state.aside_m, state.emission_cost)
        slot += 1
    return count
