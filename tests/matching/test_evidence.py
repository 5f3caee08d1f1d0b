"""What time, silence, readings and direction say of a route."""

import numpy as np
import pytest

import trajlib
from tests.drawing import Drawing, fixes
from tests.roads.drawn import write_osm
from trajlib.matching import tunnels

LADDER = """
A       B       C       D       E

F       G       H       I       J
"""


def test_a_steady_car_took_the_long_way_that_its_time_allows():
    road = Drawing(
        "           bc\n\n\n\nA          BC           D", "AB", "BbcC", "CD", scale_m=100
    )
    result = road.match([(100, 0), (1100, 0), (1200, 0), (2200, 0)], [0, 100, 190, 290])
    assert result.traversals.length_m.sum() == pytest.approx(2900, abs=10)


@pytest.mark.parametrize(
    ("seconds", "outage_s", "ways"),
    [
        ([-10, -5, 0, 70, 75, 80], 0, [1, 3, 2]),
        ([-10, -5, 0, 70, 75, 80], 600, [1, 4, 2]),
        ([-70, 0, 70, 140], 0, [1, 4, 2]),
    ],
)
def test_a_silence_in_a_steady_beat_is_a_tunnel_unless_too_long(tmp_path, seconds, outage_s, ways):
    nodes = {1: (-20, 0), 2: (0, 0), 3: (10, 0), 4: (30, 0), 5: (3, -1), 6: (7, -1)}
    road = {"highway": "primary"}
    drawn = {1: ([1, 2], road), 2: ([3, 4], road), 3: ([2, 5, 6, 3], road | {"tunnel": "yes"})}
    network = write_osm(tmp_path / "a.osm", nodes, drawn | {4: ([2, 3], road)})
    seconds = np.array(seconds)
    places = np.c_[16 * seconds - 60, 0 * seconds]
    driven = trajlib.match(fixes(places, seconds + outage_s * (seconds > 0)), network)
    assert (
        driven.traversals.merge(trajlib.edges_frame(network), on="edge_id").osm_way_id.tolist()
        == ways
    )


def test_a_tunnel_of_many_ways_is_as_long_as_all_of_them(tmp_path):
    nodes = {n: (10 * n, 0) for n in range(1, 9)}
    kinds = {n: {"highway": "primary"} | ({"tunnel": "yes"} if n != 3 else {}) for n in range(1, 8)}
    network = write_osm(tmp_path / "a.osm", nodes, {n: ([n, n + 1], kinds[n]) for n in kinds})
    crawl_s = tunnels.longest_silence_s(network) - tunnels.FINDING_SKY_S
    assert crawl_s * tunnels.CRAWL_MPS == pytest.approx(4 * network.edges.length_m[0], rel=0.01)


def test_fixes_that_own_to_being_poor_do_not_pull_the_route_to_the_next_street():
    ladder = Drawing(LADDER, "ABCDE", "FGHIJ", "BG", "CH", "DI", scale_m=35)
    x = np.arange(50, 1100, 50)
    is_poor = (x > 300) & (x < 820)
    seen = fixes(np.c_[x, -60 * is_poor], 5)
    assert "GH" in ladder.route(trajlib.match(seen, ladder.roads))
    told = seen.assign(accuracy_m=np.where(is_poor, 90, 5))
    assert ladder.route(trajlib.match(told, ladder.roads)) == "AB BC CD DE"


def test_a_heading_picks_the_street_at_a_corner():
    ladder = Drawing(LADDER, "ABCDE", "FGHIJ", "BG", "CH", "DI")
    seen = fixes([(30, 0), (205, -12)], 20).assign(speed_mps=9.0)
    routes = [
        ladder.route(trajlib.match(seen.assign(heading_deg=[90, last]), ladder.roads))
        for last in (90, 180)
    ]
    assert routes == ["AB BC", "AB BG"]


def test_dense_fixes_may_go_the_wrong_way_and_a_sparse_gap_goes_round():
    ladder = Drawing(LADDER, "AB", "D>C>B", "DE", "GHI", "BG", "DI")
    is_wrong = trajlib.edges_frame(ladder.roads).set_index("edge_id").wrong_way
    dense = ladder.match(ladder.along("ABCDE", 60), 6)
    assert is_wrong[dense.traversals.edge_id].tolist() == [False, True, True, False]
    assert dense.trips.status.tolist() == ["on_road"]
    assert ladder.route(ladder.match([(100, 0), (700, 0)], 90)) == "AB BG GH HI ID DE"
