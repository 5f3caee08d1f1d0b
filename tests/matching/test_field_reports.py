"""Faults that people have reported against other matchers, each on a small drawn map.

Those that need the job are in tests/spark/test_field_reports.py, under the same numbering.
"""

import numpy as np
import pandas as pd
import pytest

import trajlib
from tests.drawing import NOON, Drawing, degrees, fixes, metres


@pytest.fixture(scope="module")
def blocks():
    text = """
A       B       C       D



E       F       G       H
"""
    return Drawing(text, "ABCD", "EFGH", "AE", "BF", "CG", "DH")


@pytest.fixture(scope="module")
def one_way_block():
    return Drawing("A       B\n\n\n\nD       C", "A>BCDA")


@pytest.mark.parametrize("back_m", [3, 12, 25])
def test_01_a_step_backwards_is_standing_still(one_way_block, back_m):
    result = one_way_block.match([(10, 0), (100, 0), (100 - back_m, 1), (102, 0), (190, 0)])
    assert one_way_block.route(result) == "AB"
    assert result.points.edge_fraction.is_monotonic_increasing
    assert result.trips.length_m[0] == pytest.approx(180, abs=1)


def test_02_a_noisy_fix_at_a_junction_does_not_dip_into_the_side_street(blocks):
    result = blocks.match([(20, 0), (110, 0), (199, -24), (290, 0), (380, 0)], 10)
    assert blocks.route(result) == "AB BC"


def test_02_a_real_dip_is_kept(blocks):
    dip = [(20, 0), (150, 0), (200, -35), (200, -70), (200, -35), (250, 0), (380, 0)]
    assert blocks.route(blocks.match(dip, 10)) == "AB BF FB BC"


@pytest.mark.parametrize(("every_m", "every_s"), [(8, 1), (40, 5), (65, 15)])
def test_03_a_reversal_in_mid_street_is_not_a_trip_round_the_block(blocks, every_m, every_s):
    out = [(x, 0) for x in np.arange(330, 60, -every_m)][::-1]
    result = blocks.match(out + out[-2::-1], every_s)
    assert blocks.route(result) == "AB BC CB BA"
    assert result.traversals.partial.all()
    assert result.trips.length_vs_raw[0] == pytest.approx(1, abs=0.1)


def test_04_laps_keep_their_repeated_edges(one_way_block):
    result = one_way_block.match(one_way_block.along("ABCDABCDAB", 90))
    assert one_way_block.route(result) == "AB BC CD DA AB BC CD DA AB"
    assert 1 <= result.trips.length_vs_raw[0] < 1.3
    assert result.trips.matched_share[0] == 1


def test_05_a_wait_at_the_pick_up_gives_no_direction(blocks):
    bunch = [(250, 3), (243, -6), (255, 8), (238, 2), (247, -9), (241, 7), (252, -4)]
    result = blocks.match([*bunch, (330, 2), (450, -3), (570, 1)])
    assert blocks.route(result) == "BC CD"


def test_05_noise_is_learned_from_the_trip(blocks):
    noise = np.random.default_rng(5).normal(0, 18, (58, 2))
    result = blocks.match(np.array(blocks.along("ABCD", 10))[:58] + noise, 2)
    assert "AB BC CD" in blocks.route(result)
    assert result.trips.length_m[0] == pytest.approx(570, rel=0.15)


def test_06_a_trip_that_leaves_the_map_keeps_its_inside_part(blocks):
    result = blocks.match([(250, 0), (400, 0), (550, 0), (800, 100), (1100, 300)])
    assert blocks.route(result) == "BC CD"
    assert result.points.edge_id.isna().tolist() == [False] * 3 + [True] * 2
    assert result.trips.status[0] == "partial"
    assert np.allclose(metres(result.points)[-1], (1100, 300), atol=0.01)


def test_07_unconnected_networks_give_numbered_pieces():
    islands = Drawing("A       B    C       D", "AB", "CD")
    assert islands.route(islands.match([(20, 0), (150, 0), (360, 0), (500, 0)])) == "AB | CD"


@pytest.mark.parametrize("bad", [0, 3, 6])
def test_08_one_bad_fix_anywhere_loses_nothing_else(blocks, bad):
    places = [(x, 0) for x in range(30, 600, 90)]
    places[bad] = (places[bad][0], 300)
    result = blocks.match(places)
    assert blocks.route(result) == "AB BC CD"
    assert set(result.rejects.index) <= {bad}
    assert result.points.edge_id.notna().sum() >= 6
    assert len(result.points) + len(result.rejects) == 7


def test_08_a_slightly_bad_fix_in_a_sparse_feed_is_skipped_too():
    road = Drawing("A" + " " * 80 + "B", "AB")
    assert road.route(road.match([(10, 0), (600, 130), (1200, 0), (1800, 0)], 60)) == "AB"


def test_08_a_far_fix_in_a_sparse_feed_is_an_excursion_and_in_a_dense_one_is_doubted():
    road = Drawing("A" + " " * 250 + "B", "AB")
    assert road.route(road.match([(10, 0), (3000, 500), (6000, 0)], 300)) == "AB | AB"
    result = road.match([(10, 0), (200, 0), (400, 130), (600, 0), (800, 0)])
    assert result.points.radius90_m[2] == pytest.approx(130, abs=1)
    assert result.trips.matched_share[0] == 0.8


@pytest.mark.parametrize("every_s", [60, 300])
def test_09_a_long_hop_on_a_motorway_is_routed(every_s):
    motorway = Drawing("A B C D E F G H", "A>BCDEFGH", scale_m=every_s * 5.5, highway=["motorway"])
    result = motorway.match([(50, 0), (every_s * 36, 0), (every_s * 72, 0)], every_s)
    assert motorway.route(result) == "AB BC CD DE EF FG GH"


def test_10_a_missing_alley_leaves_a_gap_and_not_a_long_drive():
    text = "A       B" + " " * 31 + "c\n\n\n\n\n\nF       E" + " " * 31 + "d"
    horseshoe = Drawing(text, "ABcdEF")
    trip = fixes([(20, 0), (150, 0), (150, -150), (20, -150)], [0, 15, 45, 60])
    result = trajlib.recover(trip, horseshoe.roads, step_s=15)
    assert horseshoe.route(result) == "AB | EF"
    (inferred,) = result.points[~result.points.observed].itertuples()
    assert inferred.edge_id is pd.NA
    assert inferred.gap_s == 30


def test_11_a_fix_on_the_opposite_carriageway_does_not_cross_over():
    text = "A" + " " * 39 + "B" + " " * 39 + "C\nF" + " " * 39 + "E" + " " * 39 + "D"
    dual = Drawing(text, "A>BC", "D>EF", "BE", "CD", "AF", scale_m=12)
    result = dual.match([(50, 0), (250, -2), (450, -13), (650, -1), (850, 0)], 10)
    assert dual.route(result) == "AB BC"


def test_12_order_duplicates_and_clashes_do_not_change_the_result(blocks):
    clean = fixes([(20, 0), (150, 0), (300, 0), (450, 0)])
    dirty = pd.concat([clean, clean.iloc[[1]], fixes([(300, -100)], [30])])
    for seed in range(5):
        result = trajlib.match(dirty.sample(frac=1, random_state=seed), blocks.roads)
        pd.testing.assert_frame_equal(result.points, trajlib.match(clean, blocks.roads).points)
        assert sorted(result.rejects.reason) == ["clashing_time", "duplicate"]


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_14_days_on_which_the_clocks_change(blocks, day, hours):
    midnight = pd.Timestamp(day, tz="Europe/Lisbon").tz_convert("UTC")
    starts = (midnight + pd.Timedelta(minutes=60 * hour + 59) for hour in range(-1, hours + 1))
    trips = [fixes([(20, 0), (500, 0)], 120, start=s, trip_id=i) for i, s in enumerate(starts)]
    result = trajlib.recover(pd.concat(trips), blocks.roads, timezone="Europe/Lisbon")
    assert (result.trips.date == day).sum() == hours
    assert (result.trips.points == 9).all()


def test_16_traversals_have_times_metres_and_partial_ends(blocks):
    driven = blocks.match([(100, 0), (200, 0), (400, 0), (450, 0)], [0, 10, 50, 55]).traversals
    assert driven.length_m.round().tolist() == [100, 200, 50]
    assert driven.partial.tolist() == [True, False, True]
    assert (driven.enter_time - NOON).dt.total_seconds().round(1).tolist() == [0, 10, 50]
    assert (driven.exit_time - NOON).dt.total_seconds().round(1).tolist() == [10, 50, 55]


@pytest.mark.parametrize("limit", ["20", "120"])
def test_17_speeds_come_from_timestamps_and_not_the_map(limit):
    road = Drawing("A" + " " * 40 + "B", "AB", maxspeed=[limit])
    result = road.match([(x, 0) for x in range(10, 1000, 105)])
    assert np.allclose(result.points.speed_mps, 7, atol=0.01)


def test_19_the_route_cache_never_outgrows_its_budget():
    from trajlib.matching.matcher import Matcher

    road = Drawing("A B C", "ABC", scale_m=20_000)
    assert Matcher(road.roads, cache_bytes=1 << 12).router.trees.labels.nbytes == 1 << 12
    assert road.roads.edges.length_m == pytest.approx(40_000, rel=1e-4)
    with pytest.raises(trajlib.DataError, match="CRS"):
        trajlib.read_roads(road.lines.set_crs(4326, allow_override=True))


@pytest.mark.parametrize("way", ["BC", "BxC", "ByC"])
def test_20_parallel_edges_are_told_apart(way):
    text = "            x\n\n\n\nA     B           C     D\n\n\n\n            y"
    crescents = Drawing(text, "AB", "BC", "BxC", "ByC", "CD")
    assert crescents.route(crescents.match(crescents.along(f"A{way}D", 70))) == f"AB {way} CD"


@pytest.mark.parametrize("loop", ["BxyB", "ByxB"])
def test_20_a_self_loop_is_driven_in_either_direction(loop):
    lasso = Drawing("    x       y\n\n\n\n\n\nA       B       C", "ABC", "BxyB")
    assert lasso.route(lasso.match(lasso.along(f"A{loop}C", 60), 8)) == f"AB {loop} BC"


def test_21_a_one_way_road_off_a_clipped_border_is_kept():
    clipped = Drawing("A       B            C\n\n\n\nE       D", "A>BDEA", "B>C")
    assert clipped.route(clipped.match(clipped.along("ABC", 100))) == "AB BC"


def test_22_a_private_road_is_avoided_unless_the_fixes_are_on_it():
    text = "            x\n\nA     B           C     D"
    estate = Drawing(text, "AB", "BC", "BxC", "CD", restricted=[False, True, False, False])
    assert estate.route(estate.match([(20, 0), (580, 0)], 70)) == "AB BxC CD"
    assert estate.route(estate.match(estate.along("ABCD", 70))) == "AB BC CD"


def test_22_wrong_way_driving_is_followed_and_not_replaced_with_a_legal_route():
    ring = Drawing("A                   B\n\n\n\n\n\n\n\nD                   C", "A>BCDA")
    places = [(x, 0) for x in range(480, 0, -90)]
    result = ring.match(places, 10)
    assert np.allclose(metres(result.points), places, atol=25)
    assert result.trips.length_vs_raw[0] == pytest.approx(1, abs=0.1)


def test_23_a_banned_turn_is_avoided_unless_the_fixes_show_it(tmp_path):
    nodes = {1: (0, 0), 2: (200, 0), 3: (200, -200), 4: (200, -400), 5: (300, 0), 6: (300, -200)}
    ways = {10: ([1, 2], "primary"), 11: ([2, 3], "primary"), 12: ([3, 4], "primary")}
    ways |= {13: ([2, 5, 6, 3], "primary"), 14: ([1, 4], "footway")}
    xml = "".join(
        '<node id="{}" lon="{}" lat="{}"/>'.format(node, *degrees(*at))
        for node, at in nodes.items()
    )
    for way, (refs, highway) in ways.items():
        members = "".join(f'<nd ref="{ref}"/>' for ref in refs)
        xml += f'<way id="{way}">{members}<tag k="highway" v="{highway}"/></way>'
    xml += (
        '<relation id="1"><member type="way" ref="10" role="from"/>'
        '<member type="node" ref="2" role="via"/><member type="way" ref="11" role="to"/>'
        '<tag k="type" v="restriction"/><tag k="restriction" v="no_right_turn"/></relation>'
    )
    (tmp_path / "map.osm").write_text(f'<osm version="0.6">{xml}</osm>')
    roads = trajlib.read_roads(tmp_path / "map.osm")

    def ways_driven(trip):
        driven = trajlib.match(trip, roads).traversals[["edge_id"]]
        return driven.merge(trajlib.edges_frame(roads)).osm_way_id.tolist()

    assert 14 not in roads.edges.osm_way_id
    assert ways_driven(fixes([(20, 0), (200, -380)], 120)) == [10, 13, 12]
    assert ways_driven(fixes([(20, 0), (150, 0), (200, -70), (200, -170), (200, -380)])) == [
        10,
        11,
        12,
    ]


def test_24_every_trip_and_fix_has_a_status(blocks):
    trips = [
        fixes([(20, 0), (300, 0)], 30, trip_id="on"),
        fixes([(20, 0), (300, 900)], 60, trip_id="half"),
        fixes([(5000, 0), (5300, 0)], 30, trip_id="off"),
        fixes([(20, 0)], trip_id="lone"),
        fixes([(20, 0)], trip_id="lost").assign(lat=np.nan),
    ]
    result = trajlib.match(pd.concat(trips), blocks.roads)
    statuses = dict(zip(result.trips.trip_id, result.trips.status, strict=True))
    assert statuses == {"on": "on_road", "half": "partial", "off": "off_road", "lone": "on_road"}
    assert (len(result.points), result.rejects.reason.tolist()) == (7, ["unreadable_position"])
