"""The router and the index, against slow and obvious references."""

from itertools import pairwise

import numpy as np
import pytest
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trajlib.core import ragged
from trajlib.roads import alternatives, grid, search, trees
from trajlib.roads.costs import map_costs
from trajlib.roads.router import cheapest_path, new_router
from trajlib.roads.search import HALF, UNREACHED


@pytest.fixture(scope="module")
def graph(roads):
    return search.build_graph(roads, map_costs(roads))


def reference_costs(graph, source):
    """From the end of `source` to the start of every other edge."""
    left = ragged.row_of_each(graph.turn_offsets)
    weights = (graph.edge_label[left] + graph.turn_label) >> HALF
    costs = dijkstra(
        csr_array((weights, (left, graph.turn_onto)), (len(graph.twin),) * 2), indices=source
    )
    return costs - (graph.edge_label[source] >> HALF)


def cost_of(graph, source, between, target):
    chain = [source, *between, target]
    turns = sum(graph.turn_label[search.find_turn(graph, a, b)] for a, b in pairwise(chain))
    return (turns + graph.edge_label[between].sum()) >> HALF


@pytest.mark.parametrize("seed", range(4))
def test_trees_and_a_star_find_the_cheapest_routes(graph, seed):
    source, *targets = (
        np.random.default_rng(seed).choice(len(graph.twin), 60, replace=False).tolist()
    )
    expected = reference_costs(graph, source)
    cold, warm = new_router(graph, 0), new_router(graph, 1 << 20)
    path = np.empty(len(graph.twin), np.int32)
    trees.build(*warm, source, 1500)
    for target in targets:
        label = trees.look_up(warm.trees, source, target)
        is_within = expected[target] <= warm.trees.of_edge[source]["radius_m"]
        assert label >> HALF == expected[target] if is_within else label == UNREACHED
        searched, cached = (
            path[: cheapest_path(router, source, target, path)][::-1].tolist()
            for router in (cold, warm)
        )
        assert searched == cached
        assert cost_of(graph, source, searched, target) == expected[target]


@pytest.mark.parametrize("seed", range(8))
def test_exploring_prices_every_route_within_the_slack_and_no_other(roads, graph, seed):
    source, target = np.random.default_rng(seed).choice(len(graph.twin), 2, replace=False).tolist()
    backward = search.reverse(graph, roads)
    both = alternatives.Searches(
        graph, search.new_search(graph), backward, search.new_search(graph)
    )
    limit_m = alternatives.explore(both, source, target, alternatives.Slack(150.0, 0.25, 2000.0))
    expected = reference_costs(graph, source) + reference_costs(backward, target)
    expected += graph.edge_label >> HALF
    touched = set(both.back.touched[: both.back.counts[search.TOUCHED]]) - {source, target}
    assert touched == set(np.flatnonzero(expected <= limit_m)) - {source, target} != set()
    assert all(alternatives.cost_via(both, edge) == expected[edge] for edge in touched)


def test_no_edge_costs_less_than_the_straight_line_that_a_star_counts_on(graph):
    left = ragged.row_of_each(graph.turn_offsets)
    starts_m = graph.start_x.astype(float) + 1j * graph.start_y
    assert (graph.edge_label[left] >> HALF >= abs(starts_m[graph.turn_onto] - starts_m[left])).all()


def test_the_index_finds_every_street_within_reach(roads):
    vertices, twin = roads.vertices, roads.edges.twin
    lines = shapely.linestrings(
        np.c_[vertices.x, vertices.y], indices=ragged.row_of_each(vertices.offsets)
    )
    streets = np.flatnonzero(((twin < 0) | (twin > np.arange(len(twin)))) & ~roads.is_wrong_way)
    feet = np.empty(40, grid.FOOT)
    for x, y in np.random.default_rng(0).uniform(-2400, 2400, (300, 2)):
        distance_m = shapely.distance(lines[streets], shapely.Point(x, y))
        found = feet[: grid.nearest_feet(roads.grid, x, y, 40.0, feet)]
        is_near = distance_m <= min(distance_m.min() + 40, grid.REACH_M)
        assert set(found["edge"]) == set(streets[is_near])
        assert found["distance_m"][:1] == pytest.approx(np.sort(distance_m[is_near])[:1], abs=0.01)
        assert (np.diff(found["distance_m"]) >= 0).all()
