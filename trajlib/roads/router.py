"""Finds the cheapest routes between two groups of edges, from cached trees or else by A*.

Both ways are exact and break ties alike, so an answer never depends on what is cached.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Ints, Records
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.roads import search as searching
from trajlib.roads.search import HALF, LOW_HALF, NOT_A_TARGET, UNREACHED, Goal, Graph, Search
from trajlib.roads.trees import Trees, look_up, new_trees, note_search

# A route's label carries the number of its start, above the bits of its length.
LENGTH_BITS = 24
LENGTH_MASK = (1 << LENGTH_BITS) - 1
FURTHEST_TREE_M = 2500  # A larger tree would seldom be used, and crowd out many small ones.

START = np.dtype([("edge", "i8"), ("cost_m", "i8")])  # At the edge's end, having cost so much.
END = np.dtype([("edge", "i8"), ("tail_m", "i8"), ("label", "i8")])  # So much past its start.


class Router(NamedTuple):
    """A graph, its cache of routes, and working memory."""

    graph: Graph
    search: Search
    trees: Trees


class Limits(NamedTuple):
    """The most that a route may cost with its tail: at all, and over the cheapest."""

    most_m: int
    slack_m: int


def new_router(graph: Graph, cache_bytes: int) -> Router:
    """Start with nothing cached."""
    return Router(graph, searching.new_search(graph), new_trees(graph, cache_bytes))


@inlined
def label_ends(
    router: Router, starts: Records, ends: Records, x: float, y: float, limits: Limits
) -> None:
    """Give each end, near `x` and `y`, the label of the cheapest route to it, or UNREACHED."""
    trees = router.trees
    for end in ends:
        end.label = UNREACHED
    bound_m = limits.most_m
    for number, start in enumerate(starts):
        label = _first_label(starts, number)
        for end in ends[: _affordable(ends, bound_m - start.cost_m)]:
            end.label = min(end.label, label + look_up(trees, start.edge, end.edge))
            bound_m = min(bound_m, (end.label >> HALF) + end.tail_m + limits.slack_m)
    reach_m = _reach_m(ends, bound_m)
    for start in starts:
        if reach_m - start.cost_m > trees.of_edge[start.edge].radius_m:
            _search(router, starts, ends, x, y, Limits(bound_m, limits.slack_m))
            bound_m = _bound_m(ends, limits)
            break
    for end in ends:
        end.label = end.label if (end.label >> HALF) + end.tail_m <= bound_m else UNREACHED


@inlined
def parts_of(starts: Records, label: int) -> tuple[int, int, int]:
    """Give the number of a route's start, and its cost and length from that edge to its end's."""
    number = (label & LOW_HALF) >> LENGTH_BITS
    return number, (label >> HALF) - starts[number].cost_m, label & LENGTH_MASK


@inlined
def _first_label(starts: Records, number: int) -> int:
    return int(starts[number].cost_m << HALF | number << LENGTH_BITS)


@inlined
def _affordable(ends: Records, spare_m: int) -> int:
    """Count the ends up to the last whose tail is within so much. Dear ones tend to come last."""
    count = 0
    for number, end in enumerate(ends):
        count = number + 1 if end.tail_m <= spare_m else count
    return count


@inlined
def _bound_m(ends: Records, limits: Limits) -> int:
    bound_m = limits.most_m
    for end in ends:
        bound_m = min(bound_m, (end.label >> HALF) + end.tail_m + limits.slack_m)
    return bound_m


@inlined
def _reach_m(ends: Records, bound_m: int) -> int:
    """Give the cost past which no route could improve any end."""
    reach_m = -1
    for end in ends:
        reach_m = max(reach_m, min(end.label >> HALF, bound_m - end.tail_m))
    return reach_m


@borrowing
def _search(
    router: Router, starts: Records, ends: Records, x: float, y: float, limits: Limits
) -> None:
    """Improve the ends with one A* search, from the starts whose trees do not reach far enough."""
    graph, search, trees = router
    goal = _goal(graph, ends, x, y)
    reach_m = _reach_m(ends, limits.most_m)
    searching.restart(search)
    marked = 0
    for end in ends:
        marked += search.tail_m[end.edge] == NOT_A_TARGET
        search.tail_m[end.edge] = end.tail_m
    for number, start in enumerate(starts):
        if reach_m - start.cost_m > trees.of_edge[start.edge].radius_m:
            searching.seed(graph, search, goal, start.edge, _first_label(starts, number), 0)
    searching.expand(graph, search, goal, limits.most_m, marked, limits.slack_m)
    for end in ends:
        search.tail_m[end.edge] = NOT_A_TARGET
        end.label = min(end.label, search.label[end.edge])
    reach_m = _reach_m(ends, _bound_m(ends, limits))
    for start in starts:
        if trees.of_edge[start.edge].radius_m < reach_m - start.cost_m <= FURTHEST_TREE_M:
            note_search(graph, search, trees, start.edge, reach_m - start.cost_m)


@inlined
def _goal(graph: Graph, ends: Records, x: float, y: float) -> Goal:
    """Draw the smallest disc round a place whose estimate exceeds no end's tail."""
    radius_m = -math.inf
    for end in ends:
        sq_m = (graph.start_x[end.edge] - x) ** 2 + (graph.start_y[end.edge] - y) ** 2
        radius_m = max(radius_m, math.sqrt(sq_m) - end.tail_m)
    return Goal(x, y, radius_m)


@inlined
def cheapest_path(router: Router, source: int, target: int, path: Ints) -> int:
    """Write the edges between two edges into `path`, last first. Returns how many, or -1.

    Trees store no parents. Labels are exact, so the parent is the first edge whose label adds up.
    """
    graph, search, trees = router
    label = look_up(trees, source, target)
    is_cached = label != UNREACHED
    if not is_cached:
        if not searching.reach(graph, search, source, target, int64(LOW_HALF)):
            return -1
        label = search.label[target]
    count = 0
    edge = target
    while True:
        for entry in range(graph.entry_offsets[edge], graph.entry_offsets[edge + 1]):
            before = int64(graph.entry_from[entry])
            at_end = label - graph.entry_label[entry]
            if before == source and at_end == 0:
                return count
            at_start = at_end - graph.edge_label[before]
            held = look_up(trees, source, before) if is_cached else search.label[before]
            if held == at_start:
                path[count] = edge = before
                label = at_start
                count += 1
                break
