"""Joins the decoder's choices into a route that a car could drive.

A Viterbi search takes, for each slot, one of its likeliest edges or the matcher's own place. It
maximises the expected number of right edges, less a price for each metre of route, which keeps it
from weaving between rival routes. The matcher's places always connect, so a route always exists.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, int64, kernel
from trajlib.core.routes import LEG, Places, Routes, add_up, route_m_at
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.interface import Queries
from trajlib.roads import search as searching
from trajlib.roads import trees
from trajlib.roads.costs import U_TURN_M
from trajlib.roads.router import Router, cheapest_path
from trajlib.roads.search import HALF, LOW_HALF
from trajlib_models.grftrajrec.corridor import FASTEST_MPS

STANDING_WITHIN_M = 25.0  # A place this far behind the last one is the same place.
SPARE_M = 30.0
DETOUR_RATIO = 3.0
DETOUR_M = 400.0


class States(NamedTuple):
    """By slot, then by choice. The first choice is the matcher's place."""

    edge: Ints
    along_m: Floats
    gain: Floats  # -inf for no choice.


def add_copies(states: States, next_copy: Ints) -> States:
    """Offer the decoder's choices on each copy of their edges too, as `Unfolded` has them.

    A route that is part-way through a via-way ban reaches only a copy of the chosen edge.
    """
    if not len(next_copy):
        return states
    parts = [states]
    edge, along_m, gain = states.edge[:, 1:], states.along_m[:, 1:], states.gain[:, 1:]
    while True:
        edge = np.where(gain > -np.inf, next_copy[edge], NO_EDGE)
        if (edge == NO_EDGE).all():
            break
        gain = np.where(edge == NO_EDGE, -np.inf, gain)
        parts.append(States(edge, along_m, gain))
    wide = States(*map(np.hstack, zip(*parts, strict=True)))
    is_unused = wide.gain == -np.inf
    order = np.argsort(is_unused, axis=1, kind="stable")[:, : (~is_unused).sum(1).max()]
    return States._make(np.take_along_axis(values, order, 1) for values in wide)


@inlined
def _stays(source: int, from_m: float, target: int, to_m: float) -> bool:
    return source == target and to_m > from_m - STANDING_WITHIN_M


@inlined
def _routed_m(
    router: Router,
    states: States,
    slots: Queries,
    slot: int,
    source: int,
    from_m: float,
    b: int,
    worthwhile_m: float,
) -> float:
    """Give the cost of driving from a place at the slot before to a state, if a car could."""
    graph = router.graph
    target = states.edge[slot, b]
    to_m = states.along_m[slot, b]
    most_m = FASTEST_MPS * (slots.time_us[slot] - slots.time_us[slot - 1]) / US_PER_S + SPARE_M
    if _stays(source, from_m, target, to_m):
        return (
            abs(to_m - from_m) * graph.cost_per_m[source] if to_m - from_m <= most_m else math.inf
        )
    rest_m = graph.length_m[source] - from_m
    if graph.turn_offsets[source] == graph.turn_offsets[source + 1]:
        return math.inf
    onward = graph.turn_onto[graph.turn_offsets[source]]  # It starts where the source ends.
    apart_m = searching.estimate_m(graph, searching.start_of(graph, target), onward)
    ends_m = rest_m * graph.cost_per_m[source] + to_m * graph.cost_per_m[target]
    limit_m = min(DETOUR_RATIO * apart_m + DETOUR_M, worthwhile_m - ends_m, trees.MAX_RADIUS_M)
    if apart_m > min(limit_m, most_m - rest_m - to_m):
        return math.inf
    if router.trees.of_edge[source].radius_m < limit_m:
        trees.build(graph, router.search, router.trees, int64(source), int(limit_m) + 1)
    label = trees.look_up(router.trees, source, target)
    if label >> HALF > limit_m or rest_m + (label & LOW_HALF) + to_m > most_m:
        return math.inf
    return float(ends_m + (label >> HALF))


@inlined
def _matched_m(legs: Records, matched: Places, slot: int) -> tuple[float, bool]:
    """Price the matcher's own way to a slot, and tell whether that leaves the map."""
    first = matched.leg[slot - 1]
    last = matched.leg[slot]
    leaves_map = False
    for leg in range(first, last + 1):
        leaves_map |= legs[leg].edge == NO_EDGE
    driven_m = route_m_at(legs, last, matched.along_m[slot])
    driven_m -= route_m_at(legs, first, matched.along_m[slot - 1])
    return DETOUR_RATIO * driven_m + U_TURN_M, leaves_map


@kernel
def choose(
    router: Router,
    legs: Records,
    matched: Places,
    slots: Queries,
    states: States,
    price_per_m: float,
) -> Ints:
    """Give each slot's choice, or -1 for the matcher's place reached by the matcher's own way."""
    count, choices = states.edge.shape
    worth = np.full((count, choices), -math.inf)
    came_from = np.zeros((count, choices), np.int64)
    is_matched_way, chosen = np.ones(count, np.bool_), np.empty(count, np.int64)
    furthest_m = states.along_m.copy()  # Or many small steps back could add up to a long one.
    for trip in range(len(slots.offsets) - 1):
        first, end = slots.offsets[trip], slots.offsets[trip + 1]
        worth[first] = states.gain[first]
        for slot in range(first + 1, end):
            cost_m, leaves_map = _matched_m(legs, matched, slot)
            worth[slot, 0] = worth[slot - 1, 0] + states.gain[slot, 0] - price_per_m * cost_m
            if matched.leg[slot] == matched.leg[slot - 1]:
                furthest_m[slot, 0] = max(furthest_m[slot, 0], furthest_m[slot - 1, 0])
            for a in range(0 if leaves_map else choices):
                source = states.edge[slot - 1, a]
                from_m = furthest_m[slot - 1, a]
                for b in range(choices):
                    offer = worth[slot - 1, a] + states.gain[slot, b]
                    if offer > worth[slot, b]:
                        # A dearer route would lose anyway, so the search can stop there.
                        worthwhile_m = (offer - worth[slot, b]) / price_per_m
                        offer -= price_per_m * _routed_m(
                            router, states, slots, slot, source, from_m, b, worthwhile_m
                        )
                        if offer > worth[slot, b]:
                            worth[slot, b] = offer
                            came_from[slot, b] = a
                            is_matched_way[slot] &= b > 0
                            to_m = states.along_m[slot, b]
                            stays = _stays(source, from_m, states.edge[slot, b], to_m)
                            furthest_m[slot, b] = max(to_m, from_m * stays)
        choice = np.argmax(worth[end - 1])
        for slot in range(end - 1, first - 1, -1):
            chosen[slot] = -1 if choice == 0 and is_matched_way[slot] else choice
            choice = came_from[slot, choice]
    return chosen


@inlined
def _add_leg(legs: Records, count: int, edge: int, from_m: float, to_m: float) -> int:
    legs[count].edge = edge
    legs[count].line = -1
    legs[count].from_m = from_m
    legs[count].to_m = to_m
    return count + 1


@kernel
def join(
    router: Router, sketch: Routes, matched: Places, slots: Queries, states: States, chosen: Ints
) -> tuple[Routes, Places]:
    """Write the routes through the chosen states."""
    old = sketch.legs
    length_m = router.graph.length_m
    path = np.empty(len(length_m), np.int32)
    count = 0
    furthest_m = 0.0
    legs = np.empty(len(old), LEG)
    offsets = np.zeros_like(sketch.offsets)
    places = Places(np.empty(len(chosen), np.int64), np.empty(len(chosen)))
    for trip in range(len(offsets) - 1):
        first, end = slots.offsets[trip], slots.offsets[trip + 1]
        for slot in range(first, end):
            choice = max(chosen[slot], 0)
            edge = states.edge[slot, choice]
            along_m = states.along_m[slot, choice]
            between = -1
            if slot > first and chosen[slot] >= 0:
                source = int64(legs[count - 1].edge)
                if not _stays(source, furthest_m, edge, along_m):
                    between = cheapest_path(router, source, int64(edge), path)
            copied = (
                old[matched.leg[slot - 1] + 1 : matched.leg[slot] + 1] if slot > first else old[:0]
            )
            if count + between + len(copied) + 2 > len(legs):
                legs = np.concatenate((legs, np.empty(count + between + len(copied) + 2, LEG)))
            if slot == first:
                count = _add_leg(legs, count, edge, along_m, along_m)
                legs[count - 1].line = old[matched.leg[slot]].line if edge == NO_EDGE else -1
            elif chosen[slot] < 0 and len(copied):
                legs[count - 1].to_m = max(old[matched.leg[slot - 1]].to_m, legs[count - 1].from_m)
                legs[count : count + len(copied)] = copied
                count += len(copied)
            elif between >= 0:
                legs[count - 1].to_m = length_m[legs[count - 1].edge]
                for i in range(between - 1, -1, -1):
                    count = _add_leg(legs, count, path[i], 0.0, length_m[path[i]])
                count = _add_leg(legs, count, edge, 0.0, along_m)
            places.leg[slot] = count - 1
            places.along_m[slot] = along_m
            is_same_leg = slot > first and places.leg[slot - 1] == count - 1
            furthest_m = max(along_m, furthest_m * is_same_leg)
        legs[count - 1].to_m = max(places.along_m[end - 1], legs[count - 1].from_m)
        _keep_order(legs, slots, places, first, end)
        add_up(legs[offsets[trip] : count])
        offsets[trip + 1] = count
    return Routes(offsets, legs[:count], sketch.lines), places


@inlined
def _keep_order(legs: Records, slots: Queries, places: Places, first: int, end: int) -> None:
    """Hold each place within its leg and not behind the last, moving inferred ones for fixes."""
    leg, along_m = places.leg, places.along_m
    for slot in range(end - 2, first, -1):
        if leg[slot] == leg[slot + 1] and slots.fix[slot] == slots.fix[slot - 1]:
            along_m[slot] = min(along_m[slot], along_m[slot + 1])
    for slot in range(first, end):
        is_same_leg = slot > first and leg[slot] == leg[slot - 1]
        least_m = along_m[slot - 1] if is_same_leg else legs[leg[slot]].from_m
        along_m[slot] = min(max(along_m[slot], least_m), legs[leg[slot]].to_m)
