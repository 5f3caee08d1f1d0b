import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import trajlib
from tests.drawing import LOCAL_CRS, NOON, Drawing, fixes
from tests.roads.drawn import ROAD, write_osm
from trajlib.simulate.receiver import observe

TOWN = """
A       B           C       D



E       F           G       H



I       J           K       L
"""
AROUND = ("ABCD", "IJKL", "AEI", "DHL", "EF", "GH")


def fleet(places, vehicles=6, trips=6, every_s=10):
    rng = np.random.default_rng(0)
    return pd.concat(
        fixes(
            places + rng.normal(0, 3, np.shape(places)) + rng.uniform(-15, 15) * np.array([1, 0]),
            every_s,
            start=NOON + pd.Timedelta(minutes=10 * trip),
            trip_id=trip,
            vehicle_id=trip % vehicles,
        )
        for trip in range(trips)
    )


def issues(seen, roads):
    return trajlib.match(seen, roads).to_geopandas("map_issues").to_crs(LOCAL_CRS)


@pytest.mark.parametrize(("street", "kind"), [((), "missing_road"), (("G>F",), "wrong_way")])
def test_a_street_that_is_missing_or_reversed(street, kind):
    town = Drawing(TOWN, *AROUND, *street, scale_m=40)
    (issue,) = issues(fleet(town.along("EFGH", 70)), town.roads).itertuples()
    assert (issue.kind, issue.trips, issue.vehicles) == (kind, 6, 6)
    assert pd.isna(issue.edge_id) == (kind == "missing_road")
    true_line = shapely.LineString([town.at["F"], town.at["G"]])
    assert issue.geometry.hausdorff_distance(true_line) < 60


def test_sparse_trips_that_break_at_a_gap_give_the_link_across_it():
    town = Drawing("A" + " " * 19 + "B C" + " " * 19 + "D", "AB", "CD", scale_m=40)
    seen = fleet([(100, 0), (600, 0), (1100, 0), (1600, 0)], every_s=50)
    (issue,) = issues(seen, town.roads).itertuples()
    assert (issue.kind, issue.length_m) == ("missing_road", 80)


def test_a_sound_map_one_bad_receiver_and_the_outer_border_are_no_issues():
    town = Drawing(TOWN, *AROUND, scale_m=40)
    assert issues(fleet(town.along("ABCD", 70)), town.roads).empty
    assert issues(fleet(town.along("EFGH", 70), vehicles=1, trips=20), town.roads).empty
    leaving = np.c_[np.arange(700, 2000, 70), np.zeros(19)]
    assert issues(fleet(leaving), town.roads).empty


def test_a_banned_turn_that_many_take(tmp_path):
    nodes = {1: (-4, 0), 2: (0, 0), 3: (4, 0), 4: (0, 4)}
    ways = {1: ([1, 2], ROAD), 2: ([2, 3], ROAD), 3: ([2, 4], ROAD)}
    ban = (1, 2, 3, {"type": "restriction", "restriction": "no_left_turn"})
    network = write_osm(tmp_path / "a.osm", nodes, ways, [ban])
    seen = fleet([(-300, 0), (-200, 0), (-80, 0), (0, 80), (0, 200), (0, 300)], every_s=15)
    (issue,) = issues(seen, network).itertuples()
    assert (issue.kind, issue.osm_way_id, issue.trips) == ("banned_turn", 1, 6)


def test_the_order_of_rows_changes_nothing():
    town = Drawing(TOWN, *AROUND, scale_m=40)
    seen = fleet(town.along("EFGH", 70), trips=12)
    pd.testing.assert_frame_equal(issues(seen, town.roads), issues(seen[::-1], town.roads))


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0.1, 0.3, 0.7]), st.sampled_from([20, 120]))
def test_any_map_with_holes_gives_sound_rows(edges, truth, seed, share, every_s):
    lines = edges[~edges.wrong_way].sample(frac=1 - share, random_state=seed)
    holed = trajlib.read_roads(lines[["u", "v", "geometry"]].assign(oneway=True))
    found = issues(observe(truth, every_s=every_s), holed)
    assert found.geometry.is_valid.all()
    assert (found.trips >= found.vehicles).all()
    assert (found.vehicles > 1).all()
