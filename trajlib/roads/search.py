"""Cheapest routes over the graph of turns: Dijkstra's search, and A* when there is a goal.

A label is a route's cost in its high half and its length in its low half, both in whole metres.
One addition then extends both, and ties break the same way on every machine. An edge's label
is for the route from the end of the source edge to the start of that edge.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.roads.costs import GATE_M, SHUT_BARRIER_M, Costs
from trajlib.roads.network import Barriers, Network

HALF = 32
LOW_HALF = (1 << HALF) - 1
UNREACHED = 1 << 62
NOT_A_TARGET = -1
HEAP_SIZE, TOUCHED = range(2)
MAX_SEEDS = 1 << 16


class Graph(NamedTuple):
    """A network with one set of costs."""

    turn_offsets: Ints
    turn_onto: Ints
    turn_label: Ints
    entry_offsets: Ints  # The same turns, in rows by the edge entered.
    entry_from: Ints
    entry_label: Ints
    edge_label: Ints
    cost_per_m: Floats
    length_m: Floats
    twin: Ints
    start_x: Floats
    start_y: Floats
    barrier_along_m: Floats  # By edge, or empty if barriers are not priced.
    barrier_cost_m: Floats


class Search(NamedTuple):
    """The working memory of one search at a time."""

    label: Ints
    parent: Ints  # The edge before, or -1 minus the tag of the seed that the route starts from.
    tail_m: Ints  # For a target, what it costs to finish from the edge's start.
    heap: Ints
    touched: Ints
    counts: Ints


class Goal(NamedTuple):
    """A disc that holds every target."""

    x: float
    y: float
    radius_m: float


NO_GOAL = Goal(0.0, 0.0, math.inf)


def build_graph(network: Network, costs: Costs) -> Graph:
    """Lay out a network and its costs for searching."""
    edges = network.edges
    turns = network.turns
    starts = network.vertices.offsets[:-1]
    cost_m = np.maximum(np.round(edges.length_m * costs.per_edge_m), 1).astype(np.int64)
    cost_m = np.maximum(cost_m, _crow_steps_m(network))
    turn_label = np.round(costs.turn_m).astype(np.int64) << HALF
    by_entry = np.argsort(turns.onto, kind="stable")
    return Graph(
        turn_offsets=turns.offsets.astype(np.int32),
        turn_onto=turns.onto,
        turn_label=turn_label,
        entry_offsets=ragged.offsets_of(np.bincount(turns.onto, minlength=len(network))),
        entry_from=ragged.row_of_each(turns.offsets)[by_entry].astype(np.int32),
        entry_label=turn_label[by_entry],
        edge_label=cost_m << HALF | np.round(edges.length_m).astype(np.int64),
        cost_per_m=costs.per_edge_m,
        length_m=edges.length_m,
        twin=edges.twin,
        start_x=network.vertices.x[starts],
        start_y=network.vertices.y[starts],
        barrier_along_m=np.empty(0),
        barrier_cost_m=np.empty(0),
    )


def _crow_steps_m(network: Network) -> Ints:
    """Give the straight line from each edge's start to the next's, which A* takes as least."""
    vertices = network.vertices
    left = ragged.row_of_each(network.turns.offsets)
    starts_m = (vertices.x.astype(float) + 1j * vertices.y)[vertices.offsets[:-1]]
    steps_m = np.zeros(len(network))
    np.maximum.at(steps_m, left, np.abs(starts_m[network.turns.onto] - starts_m[left]))
    return np.ceil(steps_m).astype(np.int64)


def price_barriers(graph: Graph, barriers: Barriers) -> Graph:
    """Add the cost of passing each barrier to the edge that it stands on."""
    if not len(barriers.edge):
        return graph
    along_m, cost_m = np.zeros((2, len(graph.twin)))
    along_m[barriers.edge] = barriers.along_m
    cost_m[barriers.edge] = np.where(barriers.is_shut, SHUT_BARRIER_M, GATE_M)
    edge_label = graph.edge_label + (cost_m.astype(np.int64) << HALF)
    return graph._replace(edge_label=edge_label, barrier_along_m=along_m, barrier_cost_m=cost_m)


def reverse(graph: Graph, network: Network) -> Graph:
    """Turn every turn round, for searches from a target back to its source."""
    ends = network.vertices.offsets[1:] - 1
    return graph._replace(
        turn_offsets=graph.entry_offsets.astype(np.int32),
        turn_onto=graph.entry_from,
        turn_label=graph.entry_label,
        entry_offsets=graph.turn_offsets.astype(np.int64),
        entry_from=graph.turn_onto,
        entry_label=graph.turn_label,
        start_x=network.vertices.x[ends],
        start_y=network.vertices.y[ends],
    )


def new_search(graph: Graph) -> Search:
    """Make the working memory for searches on a graph."""
    edges = len(graph.twin)
    return Search(
        label=np.full(edges, UNREACHED),
        parent=np.empty(edges, np.int32),
        tail_m=np.full(edges, NOT_A_TARGET, np.int32),
        heap=np.empty(len(graph.turn_onto) + MAX_SEEDS, np.int64),
        touched=np.empty(edges, np.int32),
        counts=np.zeros(2, np.int64),
    )


@inlined
def restart(search: Search) -> None:
    """Forget the last search, in time that follows its size and not the map's."""
    for edge in search.touched[: search.counts[TOUCHED]]:
        search.label[edge] = UNREACHED
    search.counts[HEAP_SIZE] = search.counts[TOUCHED] = 0


@inlined
def seed(graph: Graph, search: Search, goal: Goal, source: int, label: int, tag: int) -> None:
    """Let routes start at the end of `source`, having cost `label` so far."""
    _leave(graph, search, goal, source, label, -1 - tag)


@borrowing
def expand(
    graph: Graph, search: Search, goal: Goal, limit_m: int, targets: int, slack_m: int
) -> None:
    """Settle edges in order of cost, up to `limit_m`.

    Stops early once all `targets` marked in `tail_m` are settled, or the rest would cost
    `slack_m` more than the cheapest. Settling a target clears its mark.
    """
    while search.counts[HEAP_SIZE] and search.heap[0] >> HALF <= limit_m:
        key = pop(search)
        edge = key & LOW_HALF
        priority_m = key >> HALF
        cost_m = search.label[edge] >> HALF
        if priority_m != cost_m + estimate_m(graph, goal, edge):
            continue  # A cheaper route has come by since this one was queued.
        if targets and search.tail_m[edge] != NOT_A_TARGET:
            limit_m = min(limit_m, cost_m + search.tail_m[edge] + slack_m)
            search.tail_m[edge] = NOT_A_TARGET
            targets -= 1
            if targets == 0:  # Only ties are left to settle.
                limit_m = min(limit_m, priority_m)
        if len(search.heap) - search.counts[HEAP_SIZE] >= MAX_SEEDS // 2:
            _leave(graph, search, goal, edge, search.label[edge] + graph.edge_label[edge], edge)


@inlined
def start_of(graph: Graph, edge: int) -> Goal:
    """Aim at the start of an edge."""
    return Goal(np.float64(graph.start_x[edge]), np.float64(graph.start_y[edge]), 0.0)


@borrowing
def reach(graph: Graph, search: Search, source: int, target: int, limit_m: int) -> bool:
    """Search afresh from one edge to another; tell whether a route costs at most `limit_m`."""
    goal = start_of(graph, target)
    restart(search)
    search.tail_m[target] = 0
    seed(graph, search, goal, source, 0, 0)
    expand(graph, search, goal, limit_m, int64(1), int64(0))
    is_reached = search.tail_m[target] == NOT_A_TARGET
    search.tail_m[target] = NOT_A_TARGET
    return bool(is_reached)


@borrowing
def widen(graph: Graph, search: Search, target: int, limit_m: int) -> None:
    """Go on after `reach`, to label every edge on a route that costs at most `limit_m`."""
    expand(graph, search, start_of(graph, target), limit_m, int64(0), int64(0))


@inlined
def estimate_m(graph: Graph, goal: Goal, edge: int) -> int:
    """Give the least that it can cost to reach a goal from the start of an edge."""
    if goal.radius_m == math.inf:
        return 0
    sq_m = (graph.start_x[edge] - goal.x) ** 2 + (graph.start_y[edge] - goal.y) ** 2
    return int(max(math.sqrt(sq_m) - goal.radius_m, 0.0))


@inlined
def _leave(graph: Graph, search: Search, goal: Goal, edge: int, label: int, parent: int) -> None:
    for turn in range(graph.turn_offsets[edge], graph.turn_offsets[edge + 1]):
        onto = graph.turn_onto[turn]
        offered = label + graph.turn_label[turn]
        if offered < search.label[onto]:
            improve(search, onto, offered, parent, estimate_m(graph, goal, onto))


@inlined
def improve(search: Search, edge: int, label: int, parent: int, to_go_m: int) -> None:
    """Give an edge a cheaper route, and queue it."""
    if search.label[edge] == UNREACHED:
        search.touched[search.counts[TOUCHED]] = edge
        search.counts[TOUCHED] += 1
    search.label[edge] = label
    search.parent[edge] = parent
    _push(search, ((label >> HALF) + to_go_m) << HALF | edge)


@inlined
def _push(search: Search, key: int) -> None:
    heap = search.heap
    slot = search.counts[HEAP_SIZE]
    search.counts[HEAP_SIZE] += 1
    while slot and heap[(slot - 1) >> 1] > key:
        heap[slot] = heap[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    heap[slot] = key


@inlined
def pop(search: Search) -> int:
    """Take the queue's first key: a priority in the high half, and an edge in the low."""
    search.counts[HEAP_SIZE] -= 1
    heap = search.heap
    size = search.counts[HEAP_SIZE]
    least = heap[0]
    last = heap[size]
    slot, child = 0, 1
    while child < size:
        child += heap[child + 1] < heap[child]
        if heap[child] >= last:
            break
        heap[slot] = heap[child]
        slot = child
        child = 2 * child + 1
    heap[slot] = last
    return int(least)


@inlined
def find_turn(graph: Graph, edge: int, onto: int) -> int:
    """Give the index of the turn between two edges that meet."""
    turn = int64(graph.turn_offsets[edge])
    while graph.turn_onto[turn] != onto:
        turn += 1
    return turn
