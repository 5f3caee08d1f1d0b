"""Barriers, and turn restrictions via ways, as the matcher meets them."""

from itertools import pairwise

import numpy as np
import osmnx
import pytest

import trajlib
from tests.drawing import fixes
from tests.roads.drawn import ROAD, write_osm
from trajlib.roads import tags

BLOCK = {1: (-2, 0), 2: (0, 0), 3: (1.5, 0), 4: (3, 0), 5: (5, 0), 6: (0, 0.8), 7: (3, 0.8)}
BLOCK_WAYS = {1: ([1, 2], ROAD), 2: ([2, 3, 4], ROAD), 3: ([2, 6, 7, 4], ROAD), 4: ([4, 5], ROAD)}
BOLLARD = {3: {"barrier": "bollard"}}
ONE_WAY = ROAD | {"oneway": "yes"}


def ways_driven(network, places, every_s):
    driven = trajlib.match(fixes(places, every_s), network).traversals
    edges = trajlib.edges_frame(network).set_index("edge_id").loc[driven.edge_id]
    assert driven.piece.nunique() == 1
    assert all(v == u for (_, v), (u, _) in pairwise(zip(edges.u, edges.v, strict=True)))
    return edges.osm_way_id.tolist()


@pytest.mark.parametrize(
    ("node", "is_shut"),
    [
        ({"barrier": "bollard"}, True),
        ({"barrier": "block", "bicycle": "yes"}, True),
        ({"barrier": "bollard", "psv": "yes"}, None),
        ({"barrier": "bollard", "motor_vehicle:conditional": "yes @ (06:00-11:00)"}, None),
        ({"barrier": "bollard", "bollard": "rising"}, False),
        ({"barrier": "gate"}, False),
        ({"barrier": "gate", "locked": "yes"}, True),
        ({"barrier": "gate", "access": "private"}, True),
        ({"barrier": "gate", "access": "private", "taxi": "yes"}, None),
        ({"barrier": "gate", "access:conditional": "no @ (22:00-06:00)"}, None),
        ({"barrier": "toll_booth"}, None),
    ],
)
def test_which_barriers_stop_a_taxi(node, is_shut):
    assert tags.barrier_is_shut(node) is is_shut


@pytest.mark.parametrize("is_at_a_node", [False, True])
@pytest.mark.parametrize("gap_s", [70, 600])
def test_a_route_goes_round_a_bollard_and_no_id_changes(tmp_path, is_at_a_node, gap_s):
    ways = BLOCK_WAYS | ({2: ([2, 3], ROAD), 5: ([3, 4], ROAD)} if is_at_a_node else {})
    barred = write_osm(tmp_path / "a.osm", BLOCK, ways, node_tags=BOLLARD)
    assert ways_driven(barred, [(-50, 0), (350, 0)], gap_s) == [1, 3, 4]
    assert ways_driven(barred, [(350, 0), (-50, 0)], gap_s) == [4, 3, 1]
    unbarred = write_osm(tmp_path / "b.osm", BLOCK, ways)
    assert barred.edges.edge_id.tolist() == unbarred.edges.edge_id.tolist()
    assert barred.network_id != unbarred.network_id


def test_a_street_is_driven_up_to_its_bollard_and_through_it_if_the_fixes_say_so(tmp_path):
    network = write_osm(tmp_path / "a.osm", BLOCK, BLOCK_WAYS, node_tags=BOLLARD)
    assert ways_driven(network, [(-150, 0), (140, 0)], 40) == [1, 2]
    assert ways_driven(network, [(160, 0), (450, 0)], 40) == [2, 4]
    assert ways_driven(network, [(x, 0) for x in range(-80, 400, 50)], 5) == [1, 2, 4]


def test_a_graph_that_has_its_barriers_heeds_them(tmp_path, monkeypatch):
    write_osm(tmp_path / "a.osm", BLOCK, BLOCK_WAYS, node_tags=BOLLARD)
    monkeypatch.setattr(osmnx.settings, "useful_tags_node", ["barrier"])
    graph = osmnx.project_graph(osmnx.graph_from_xml(tmp_path / "a.osm", simplify=False))
    assert 2 not in ways_driven(trajlib.read_roads(graph), [(-50, 0), (350, 0)], 70)


# A dual carriageway, east along 1 and 2 and west along 3 and 4. Ways 5 and 6 cross its middle,
# 7 is a later crossing, and 8 and 9 are the side street.
DUAL = {1: (-3, 0), 2: (0, 0), 3: (0.6, 0), 4: (0.6, 0.6), 5: (0, 0.6), 6: (-3, 0.6)}
DUAL |= {7: (0, 0.3), 8: (0, -3), 9: (0, 3)}
DUAL_WAYS = {1: [1, 2], 2: [2, 3], 3: [4, 5], 4: [5, 6], 5: [2, 7], 6: [7, 5], 7: [3, 4]}
DUAL_WAYS = {way: (refs, ONE_WAY) for way, refs in (DUAL_WAYS | {8: [8, 2], 9: [5, 9]}).items()}
U_TURN = [(-60, 0), (-60, 60)]


@pytest.mark.parametrize(
    "rule",
    [
        (1, [5, 6], 4, {"restriction": "no_u_turn"}),
        (1, [5, 6], 9, {"restriction": "only_left_turn"}),
    ],
)
@pytest.mark.parametrize("gap_s", [60, 600])
def test_a_restriction_via_ways_binds_only_traffic_that_drives_all_of_it(tmp_path, rule, gap_s):
    network = write_osm(tmp_path / "a.osm", DUAL, DUAL_WAYS, [rule])
    assert ways_driven(network, [(0, -200), (-200, 60)], gap_s) == [8, 5, 6, 4]
    assert ways_driven(network, [(-200, 0), (0, 250)], gap_s) == [1, 5, 6, 9]
    assert len(network) == len(set(network.edges.edge_id)) == 18
    assert len(network.banned_paths.offsets) == 2


@pytest.mark.parametrize("gap_s", [120, 600])
def test_a_banned_u_turn_is_made_further_on_unless_the_fixes_show_it(tmp_path, gap_s):
    assert ways_driven(write_osm(tmp_path / "a.osm", DUAL, DUAL_WAYS), U_TURN, gap_s) == [
        1,
        5,
        6,
        4,
    ]
    rule = (1, [5, 6], 4, {"restriction": "no_u_turn"})
    network = write_osm(tmp_path / "b.osm", DUAL, DUAL_WAYS, [rule])
    assert ways_driven(network, U_TURN, gap_s) == [1, 2, 7, 3, 4]
    seen = [(-90, 0), (-30, 0), (0, 18), (0, 45), (-40, 60), (-100, 60)]
    assert ways_driven(network, seen, np.arange(6) * 8) == [1, 5, 6, 4]
