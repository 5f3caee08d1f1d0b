"""Trained models' routes keep the map's edges under their links, its bans and a car's speed."""

from pathlib import Path

import numpy as np
import pytest
import torch

import trajlib
from tests.drawing import degrees, fixes
from tests.promises import assert_sound
from tests.roads.drawn import ROAD, write_osm
from trajlib.core.clocks import US_PER_S
from trajlib.core.reach import MAX_CAR_MPS, POSITION_SLACK_M
from trajlib.core.trips import Trips
from trajlib.learning.store import Store
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib_models.common.learned_map import links
from trajlib_models.common.learned_map.lay_out import LearnedMap
from trajlib_models.routetiming import alternatives
from trajlib_models.routetiming import model as routetiming

STORED = Store(str(Path(__file__).parent / "format-1"))
ROAD_MODELS = ["routetiming", "grftrajrec"]
ONE_WAY = ROAD | {"highway": "primary", "oneway": "yes"}


def store_model(directory, roads, name, learned_links=()):
    """Store a model that has random weights, with links as `(u, v, positions in metres)`."""
    model = STORED.load(f"{name}/1")
    drawn = [links.Link(u, v, np.c_[degrees(*np.array(line).T)]) for u, v, line in learned_links]
    store = Store(str(directory / "models"))
    edge_count = len(model.arrays["edge_id"])
    on_this_map = {
        "edge_id": roads.edges.edge_id[-edge_count:],
        "cost_factor": np.ones(edge_count, np.float32),
    }
    store.add(StoredModel(model.info, model.arrays | on_this_map | links.to_arrays(drawn)))
    return store.location


def recover_traversals(trip, roads, name, model_store):
    result = trajlib.recover(trip, roads, model=name, model_store=model_store, step_s=5)
    edges = trajlib.edges_frame(roads)
    assert_sound(result.points, result.traversals, result.trips, edges)
    return result.traversals.merge(edges[["edge_id", "osm_way_id"]], on="edge_id")


# A street from x = 0 to 1,600 m, which the map lacks from 600 to 800 m and from 1,000 to 1,200 m.
BROKEN_STREET = {node: (x, 0) for node, x in enumerate([0, 2, 4, 6, 8, 10, 12, 14, 16], 1)}
BROKEN_WAYS = {way: ([way, way + 1], ROAD) for way in (1, 2, 3, 5, 7, 8)}


@pytest.mark.parametrize("name", ROAD_MODELS)
@pytest.mark.parametrize("offset_m", [0, 8])
@pytest.mark.parametrize("interval_s", [15, 140])
def test_the_edges_under_a_link_keep_their_traversals(tmp_path, name, offset_m, interval_s):
    roads = write_osm(tmp_path / "map.osm", BROKEN_STREET, BROKEN_WAYS)
    line = [(200, 0), (230, offset_m), (1370, offset_m), (1400, 0)]
    model_store = store_model(tmp_path, roads, name, [(2, 8, line)])
    x = np.linspace(100, 1500, 1 + 140 // interval_s)
    trip = fixes(np.c_[x, 0 * x], interval_s)
    traversals = recover_traversals(trip, roads, name, model_store)
    assert traversals.osm_way_id.tolist() == [1, 2, 3, 5, 7, 8]
    assert traversals.piece.tolist() == [0, 0, 0, 1, 2, 2]
    assert traversals.length_m.tolist() == pytest.approx([100, 200, 200, 200, 200, 100], abs=25)


def test_a_link_adds_no_traversals_of_edges_that_it_crosses_passes_or_doubles_back_on(tmp_path):
    nodes = {1: (-4, 0), 2: (0, 0), 3: (-1, 8), 4: (-1, 12)}
    nodes |= {5: (-3, 3), 6: (1, 3), 7: (-0.7, 4), 8: (-0.7, 7)}
    ways = {way: ([2 * way - 1, 2 * way], ROAD) for way in (1, 2, 3, 4)}
    roads = write_osm(tmp_path / "map.osm", nodes, ways)
    model_store = store_model(
        tmp_path, roads, "routetiming", [(2, 3, [(0, 0), (-100, 0), (-100, 800)])]
    )
    trip = fixes([(-300, 0), (-100, 1000)], 150)
    traversals = recover_traversals(trip, roads, "routetiming", model_store)
    assert traversals.osm_way_id.tolist() == [1, 2]


# Two routes of about equal length join ways 1 and 8: along ways 2, 3 and 4, or along 5, 6 and 7.
TWO_ROUTES = {1: (-3, 0), 2: (0, 0), 3: (2, 1), 4: (5, 1), 5: (7, 0), 6: (2, -1.2), 7: (5, -1.2)}
TWO_ROUTES |= {8: (10, 0)}
TWO_ROUTES_WAYS = {1: [1, 2], 2: [2, 3], 3: [3, 4], 4: [4, 5], 5: [2, 6], 6: [6, 7], 7: [7, 5]}
TWO_ROUTES_WAYS = {way: (refs, ONE_WAY) for way, refs in (TWO_ROUTES_WAYS | {8: [5, 8]}).items()}
BAN = {"restriction": "no_straight_on"}


@pytest.fixture
def prefers_last_option(monkeypatch):
    def choose_last(log_probability, marks):
        option_count = (marks.abs().sum((2, 3)) > 0).sum(1)
        return (option_count - 1).clamp(min=0), torch.zeros(len(marks))

    monkeypatch.setattr(routetiming, "choose", choose_last)


@pytest.mark.usefixtures("prefers_last_option")
@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], [1, 5, 6, 7, 8]),
        ([(5, [6], 7, BAN)], [1, 2, 3, 4, 8]),
        ([(2, [3], 4, BAN)], [1, 5, 6, 7, 8]),
        ([(1, [5, 6, 7], 8, BAN)], [1, 2, 3, 4, 8]),
    ],
)
def test_routetiming_has_no_option_through_a_via_way_ban(tmp_path, rules, expected):
    roads = write_osm(tmp_path / "map.osm", TWO_ROUTES, TWO_ROUTES_WAYS, rules)
    model_store = store_model(tmp_path, roads, "routetiming")
    traversals = recover_traversals(
        fixes([(-200, 0), (900, 0)], 150), roads, "routetiming", model_store
    )
    assert traversals.osm_way_id.tolist() == expected


@pytest.mark.parametrize("interval_s", [60, 150])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ((2, [3], 4, BAN), [1, 5, 6, 7, 8]),
        ((1, [2, 3, 4], 8, BAN), [1, 5, 6, 7, 8]),
        ((5, [6], 7, BAN), [1, 2, 3, 4, 8]),
    ],
)
def test_grftrajrec_does_not_stitch_through_a_via_way_ban(tmp_path, rule, expected, interval_s):
    roads = write_osm(tmp_path / "map.osm", TWO_ROUTES, TWO_ROUTES_WAYS, [rule])
    model_store = store_model(tmp_path, roads, "grftrajrec")
    trip = fixes([(-200, 0), (900, 0)], interval_s)
    traversals = recover_traversals(trip, roads, "grftrajrec", model_store)
    assert traversals.osm_way_id.tolist() == expected


@pytest.mark.parametrize(("route_m", "option_count"), [(1130, 0), (1157, 1), (1200, 2)])
def test_routetiming_has_no_option_that_is_out_of_reach(tmp_path, route_m, option_count):
    roads = write_osm(tmp_path / "map.osm", TWO_ROUTES, TWO_ROUTES_WAYS)
    stored = Store(store_model(tmp_path, roads, "routetiming")).load("routetiming/1")
    learned = LearnedMap(ModelSetup(roads, stored=stored))
    lon, lat = degrees(np.array([-200.0, 900.0]), np.zeros(2))
    trip = Trips(np.array([0, 2]), np.array([0, 150 * US_PER_S]), lon, lat)
    unfolded = learned.matcher.unfolded
    options = alternatives.list_options(
        learned.searches,
        alternatives.Bans(unfolded.original, unfolded.network.turns.banned),
        learned.statistics,
        learned.match(trip, np.zeros(2)),
        np.array([(route_m - POSITION_SLACK_M) / MAX_CAR_MPS], np.float32),
    )
    assert np.count_nonzero(np.diff(options.path_offsets)) == option_count
