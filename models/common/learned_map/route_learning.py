"""Fits edge and turn costs so that drawn routes use each as often as driven routes do.

Each lesson is a stretch of a driven route. A route is drawn between its ends; what only the drawn
one used gets dearer, and what only the driven one used gets cheaper.
"""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.core.routes import Routes
from trajlib.core.seeding import uniform
from trajlib.core.vertices import NO_EDGE
from trajlib.roads import search as searching
from trajlib.roads.costs import Costs, map_costs
from trajlib.roads.network import Network
from trajlib.roads.search import HALF, LOW_HALF, UNREACHED, Graph, Search

SHORTEST_LESSON_M = 250.0
LONGEST_LESSON_M = 4500.0
# A route that costs `x` more than the cheapest is about exp(-x / TEMPERATURE_M) times as likely.
TEMPERATURE_M = 60.0
SLACK_M = 300.0
MAX_EDGES = 1024
STEP_M = 14.0
# A stretch much longer than the drawn route had an errand in it, and teaches nothing of statistics.
ERRAND_RATIO = 1.6
ERRAND_M = 150.0


class Prices(NamedTuple):
    """Edges' costs, then turns', with what AdaGrad needs."""

    cost_m: Floats
    floor_m: Floats
    sq_gradient: Floats
    gradient: Floats
    entry_of_turn: Ints


class RouteLearner:
    """Costs that start as the map's, and are taught batch by batch."""

    def __init__(self, network: Network) -> None:
        costs = map_costs(network)
        self.length_m = network.edges.length_m
        self.graph = searching.build_graph(network, costs)
        self.search = searching.new_search(self.graph)
        cost_m = np.r_[costs.per_edge_m * self.length_m, costs.turn_m]
        # No edge may cost less than its length, which A* and the route cache rely on.
        floor_m = np.r_[np.maximum(np.round(self.length_m), 1), 0 * costs.turn_m]
        entry_of_turn = np.argsort(np.argsort(network.turns.onto, kind="stable"))
        self.prices = Prices(cost_m, floor_m, np.ones(len(cost_m)), 0 * cost_m, entry_of_turn)
        self.path = np.empty(MAX_EDGES, np.int32)
        self.touched = np.empty(6 * MAX_EDGES, np.int64)

    def learn(self, routes: Routes, seed: int, boldness: float) -> None:
        """Take one lesson from each route."""
        step_m = STEP_M * boldness
        _learn(self.graph, self.search, self.prices, routes, seed, step_m, self.path, self.touched)

    @property
    def costs(self) -> Costs:
        """The costs so far."""
        edge_m, turn_m = np.split(self.prices.cost_m, [len(self.length_m)])
        return Costs(np.maximum(edge_m / np.maximum(self.length_m, 1), 1), turn_m)


@borrowing
def _learn(
    graph: Graph,
    search: Search,
    prices: Prices,
    routes: Routes,
    seed: int,
    step_m: float,
    path: Ints,
    touched: Ints,
) -> None:
    legs = routes.legs
    for trip in range(len(routes.offsets) - 1):
        first, last = _pick_stretch(
            graph, legs, routes.offsets[trip], routes.offsets[trip + 1], seed + trip
        )
        source, target = int64(legs[first].edge), int64(legs[last].edge)
        if last - first < 2 or not searching.reach(graph, search, source, target, int64(LOW_HALF)):
            continue
        searching.widen(graph, search, target, (search.label[target] >> HALF) + int(SLACK_M))
        size = _draw_route(graph, search, source, target, ~(seed + trip), path)
        driven_m = legs[last].route_m - legs[first + 1].route_m
        if size < 0 or driven_m > ERRAND_RATIO * (search.label[target] & LOW_HALF) + ERRAND_M:
            continue
        count = 0
        before = source
        for i in range(size - 1, -2, -1):
            edge = int64(path[i]) if i >= 0 else target
            count = _note(graph, prices, before, edge, 1.0, touched, count)
            before = edge
        for leg in range(first, last):
            count = _note(graph, prices, legs[leg].edge, legs[leg + 1].edge, -1.0, touched, count)
        for item in touched[:count]:
            _descend(graph, prices, item, step_m)


@borrowing
def _draw_route(
    graph: Graph,
    search: Search,
    source: int,
    target: int,
    seed: int,
    path: Ints,
) -> int:
    """Draw a route backwards over an explored search into `path`; -1 if it is too long."""
    count = 0
    edge = target
    draws = 0
    slack_m = SLACK_M
    while count < len(path):
        cost_m = search.label[edge] >> HALF
        total = 0.0
        chosen = -1
        chosen_m = 0
        for entry in range(graph.entry_offsets[edge], graph.entry_offsets[edge + 1]):
            before, label = graph.entry_from[entry], graph.entry_label[entry]
            if before != source:
                if search.label[before] == UNREACHED:
                    continue
                label += search.label[before] + graph.edge_label[before]
            extra_m = max((label >> HALF) - cost_m, 0)
            if extra_m <= slack_m:
                weight = math.exp(-extra_m / TEMPERATURE_M) if extra_m else 1.0
                total += weight
                draws += 1
                if total == weight or uniform(seed, draws) * total < weight:
                    chosen = before
                    chosen_m = extra_m
        if chosen == source:
            return count
        path[count], edge, slack_m = chosen, int64(chosen), slack_m - chosen_m
        count += 1
    return -1


@inlined
def _pick_stretch(graph: Graph, legs: Records, start: int, end: int, seed: int) -> tuple[int, int]:
    """Pick legs that follow each other by ordinary turns. Trips' ends get their share."""
    wanted_m = SHORTEST_LESSON_M * (LONGEST_LESSON_M / SHORTEST_LESSON_M) ** uniform(seed, 0)
    from_m = uniform(seed, 1) * (legs[end - 1].route_m + wanted_m / 2) - wanted_m / 2
    first = start
    while first + 1 < end and (legs[first + 1].route_m < from_m or legs[first].edge == NO_EDGE):
        first += 1
    last = first
    while last + 1 < min(end, first + MAX_EDGES) and legs[last].route_m < from_m + wanted_m:
        is_whole = legs[last].to_m > graph.length_m[legs[last].edge] - 0.1
        if legs[last + 1].edge == NO_EDGE or legs[last + 1].from_m > 0 or not is_whole:
            break
        last += 1
    return first, last


@inlined
def _note(
    graph: Graph, prices: Prices, edge: int, onto: int, sign: float, touched: Ints, count: int
) -> int:
    for item in (int64(onto), len(graph.twin) + searching.find_turn(graph, edge, onto)):
        prices.gradient[item] += sign
        touched[count] = item
        count += 1
    return count


@inlined
def _descend(graph: Graph, prices: Prices, item: int, step_m: float) -> None:
    gradient = prices.gradient[item]
    turn = item - len(graph.twin)
    if gradient == 0:
        return
    prices.gradient[item] = 0.0
    prices.sq_gradient[item] += gradient * gradient
    if turn < 0:
        step_m *= min(graph.length_m[item] / 60, 2.0)
    change_m = step_m * gradient / math.sqrt(prices.sq_gradient[item])
    prices.cost_m[item] = max(prices.cost_m[item] + change_m, prices.floor_m[item])
    label = round(prices.cost_m[item]) << HALF
    if turn < 0:
        graph.edge_label[item] = label | graph.edge_label[item] & LOW_HALF
    else:
        graph.turn_label[turn] = graph.entry_label[prices.entry_of_turn[turn]] = label
