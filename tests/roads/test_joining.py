import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from tests.drawing import fixes
from tests.roads.drawn import table

WEST, EAST = [(-100, 0), (0, 0)], [(0, 0), (100, 0)]
SOUTH, NORTH = [(0, -100), (0, 0)], [(0, 0), (0, 100)]


def junctions(lines):
    """How many edges leave each node that more than one leaves."""
    counts = np.unique(trajlib.read_roads(lines).edges.u, return_counts=True)[1]
    return sorted(counts[counts > 1].tolist())


@given(st.integers(0, 999), st.sampled_from(["bare", "edge_id", "nodes"]))
def test_a_grid_whose_ends_all_miss_is_the_grid(seed, kind):
    corners = [(x, y) for x in (0, 100, 200) for y in (0, 100, 200)]
    grid = np.array(
        [(a, b) for a in corners for b in corners if a < b and np.hypot(*np.subtract(a, b)) == 100]
    )
    shaken = grid + np.random.default_rng(seed).uniform(-0.6, 0.6, grid.shape)
    ids = {
        "bare": {},
        "edge_id": {"edge_id": range(12)},
        "nodes": {"u": range(12), "v": range(12, 24)},
    }
    assert junctions(table(*shaken, **ids[kind])) == [2, 2, 2, 2, 3, 3, 3, 3, 4]


def test_joining_keeps_ids_and_is_counted():
    apart = table(WEST, [(0.3, 0), (100, 0)])
    network = trajlib.read_roads(apart)
    alone = [edge for row in (0, 1) for edge in trajlib.read_roads(apart.iloc[[row]]).edges.edge_id]
    assert sorted(network.edges.edge_id) == sorted(alone)
    assert "1 joined ends" in network.summary


@pytest.mark.parametrize("end_y", [-0.4, 0, 0.4])
def test_an_end_beside_the_middle_of_a_line_joins_it(end_y):
    lines = table([(-100, 0), (100, 0)], [(0, -100), (0, end_y)], [(50, 0.5), (50, 100)])
    assert junctions(lines) == [3, 3]
    result = trajlib.match(fixes([(0, -80), (50, 80)], 30), trajlib.read_roads(lines))
    assert result.traversals.length_m.sum() == pytest.approx(210, abs=2)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (table(WEST, [(4, 0), (100, 0)]), []),
        (table(WEST, [(0, 0), (1, 0)], [(1, 0), (100, 0)]), [2, 2]),
        # A seam through a junction, with one and with two streets on the other side.
        (table(WEST, EAST, SOUTH, NORTH, u=[1, 10, 3, 0], v=[0, 2, 0, 4]), [4]),
        (table(WEST, EAST, SOUTH, NORTH, u=[1, 10, 3, 10], v=[0, 2, 0, 4]), [4]),
        # A bridge with a node right above one of the road's.
        (table(WEST, EAST, SOUTH, NORTH, u=[1, 0, 3, 10], v=[0, 2, 10, 4]), [2, 2]),
        (table(WEST, EAST, SOUTH, NORTH, bridge=["yes", "yes", None, None]), [2, 2]),
        (table(WEST, EAST, SOUTH, NORTH, edge_id=range(4), layer=[0, 0, -1, -1]), [2, 2]),
        (table(WEST + EAST[1:], SOUTH + NORTH[1:], bridge=["T", "F"]), [2, 2]),
        # The same, cut there by a seam or missing its own next line.
        (
            table(WEST, EAST, SOUTH, NORTH, u=[1, 5, 3, 7], v=[6, 2, 8, 4], layer=[1, 1, 0, 0]),
            [2, 2],
        ),
        (table(WEST, [(0.3, 0), (100, 0)], [(0, -100), (0, 100)], layer=[1, 1, 0]), [2]),
        # A bridge does join the road that it turns into, and the junction that it ends at.
        (table(WEST, [(0.3, 0), (100, 0)], bridge=[1, 0]), [2]),
        (table(WEST, EAST, SOUTH, NORTH, bridge=[1, 0, 0, 0]), [4]),
    ],
)
def test_what_is_one_junction(lines, expected):
    assert junctions(lines) == expected
