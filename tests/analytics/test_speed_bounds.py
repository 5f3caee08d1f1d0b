"""Invariant 5: an edge's speed is one that its road allows, however few fixes the edge has."""

import numpy as np
import pandas as pd
import pytest
from geopandas import GeoDataFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import LineString

import trajlib
from tests.drawing import LOCAL_CRS, Drawing, fixes
from tests.promises import assert_reachable_speeds
from trajlib.analytics.edge_speeds.drives import DRIVEN_FIX, DRIVEN_LEG, Drives
from trajlib.analytics.edge_speeds.leg_durations import compute_leg_durations_s
from trajlib.analytics.edge_speeds.paces import EdgePaces, estimate_paces
from trajlib.analytics.edge_speeds.road_priors import get_road_priors
from trajlib.analytics.edge_speeds.totals import EdgeTotals
from trajlib.roads.classes import ROAD_CLASSES
from trajlib.roads.top_speeds import compute_top_speeds_mps
from trajlib.simulate.receiver import observe

CAR_COUNT = 600
NODES_M = [0, 1000, 2000, 2600, 3600, 4600]
TUNNEL = 2  # The edge from 2,000 m to 2,600 m.


def build_street(nodes_m, **columns):
    """Return a one-way street that runs east, with edges numbered from 0."""
    lines = [LineString([(nodes_m[i], 0), (nodes_m[i + 1], 0)]) for i in range(len(nodes_m) - 1)]
    columns |= {"edge_id": range(len(lines)), "oneway": True}
    return trajlib.read_roads(GeoDataFrame(columns, geometry=lines, crs=LOCAL_CRS))


def build_fleet(seconds, east_m, is_reported=True):
    """Return the fixes of arrays that have a row for each car."""
    car = np.indices(east_m.shape)[0]
    is_kept = is_reported & (east_m < NODES_M[-1])
    positions = np.c_[east_m[is_kept], 0 * east_m[is_kept]]
    return fixes(positions, seconds[is_kept].round(), trip_id=car[is_kept])


def compute_mean_speeds_mps(feed, roads):
    sums = trajlib.recover(feed, roads).edge_speeds.groupby("edge_id")[["length_m", "duration_s"]]
    return sums.sum().eval("length_m / duration_s")


def draw_car_speeds_mps(rng):
    """Return speeds with a wide spread, so that the gaps' own speeds are no tight bound."""
    return rng.uniform(7, 17, (CAR_COUNT, 1))


@pytest.mark.parametrize(
    ("tag", "sampling"),
    [("yes", "15 s"), ("no", "15 s"), ("no", "45 s"), ("no", "random"), ("yes", "random")],
)
def test_an_edge_with_no_signal_has_the_speed_of_its_neighbours(tag, sampling):
    tags = [tag if edge == TUNNEL else "no" for edge in range(5)]
    roads = build_street(NODES_M, highway="secondary", tunnel=tags)
    rng = np.random.default_rng(0)
    shape = CAR_COUNT, 50
    gaps_s = rng.integers(5, 60, shape) if sampling == "random" else int(sampling[:2])
    seconds = np.broadcast_to(gaps_s, shape).cumsum(1)
    car_mps = draw_car_speeds_mps(rng)
    hops_m = gaps_s * car_mps * rng.uniform(0.8, 1.2, shape)
    east_m = hops_m.cumsum(1) - rng.uniform(0, 800, (CAR_COUNT, 1))
    feed = build_fleet(seconds, east_m, (east_m > 0) & ((east_m < 2000) | (east_m > 2600)))
    speed_mps = compute_mean_speeds_mps(feed, roads)
    assert speed_mps[[1, TUNNEL, 3]].tolist() == pytest.approx(
        3 * [1 / np.mean(1 / car_mps)], rel=0.07
    )


@pytest.mark.parametrize("trigger", ["distance", "junction"])
def test_a_logger_that_reports_by_location_gives_no_false_contrast(trigger):
    """All cars report on the same short edges, and none on the long edges between those."""
    starts_m = np.arange(0, 4500, 500) if trigger == "distance" else [0, 700, 900, 2400, 2800, 4000]
    nodes_m = np.add.outer(starts_m, [0, 40]).ravel()
    roads = build_street(nodes_m, highway="secondary")
    car_mps = draw_car_speeds_mps(np.random.default_rng(0))
    east_m = np.broadcast_to(np.add(starts_m, 20.0), (CAR_COUNT, len(starts_m)))
    speed_mps = compute_mean_speeds_mps(build_fleet(east_m / car_mps, east_m), roads).dropna()
    expected_mps = (len(nodes_m) - 3) * [1 / np.mean(1 / car_mps)]
    assert speed_mps.tolist() == pytest.approx(expected_mps, rel=0.1)


@pytest.mark.parametrize(
    "columns", [{}, {"highway": "motorway"}, {"highway": "motorway", "maxspeed": 130}]
)
@pytest.mark.parametrize("interval_s", [1, 15])
def test_a_fast_drive_keeps_its_speed(columns, interval_s):
    roads = build_street(np.arange(0, 12_001, 1000), **columns)
    east_m = np.arange(100, 12_000, 60 * interval_s)
    feed = fixes(np.c_[east_m, 0 * east_m], interval_s)
    rows = trajlib.recover(feed, roads, cleaning={"max_speed_mps": 70}).edge_speeds
    assert (rows.timed_traversals == 1).all()
    assert rows.speed_p50_mps.tolist() == pytest.approx(len(rows) * [60], rel=0.02)


def test_a_gap_that_is_too_fast_for_its_road_is_counted_but_not_timed():
    """The receiver skips 45 s of a drive at 10 m/s without advancing its clock."""
    roads = build_street(np.arange(0, 1651, 150), highway="residential")
    east_m = [75, 225, 375, 525, 1125, 1275, 1425, 1575]
    feed = fixes([(x, 0) for x in east_m], 15)
    rows = trajlib.recover(feed, roads).edge_speeds.set_index("edge_id").sort_index()
    assert rows.traversals.tolist() == 11 * [1]
    assert rows.timed_traversals.tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1]
    assert rows.speed_p50_mps.dropna().tolist() == pytest.approx(6 * [10], rel=0.02)


def test_a_detour_that_needs_more_than_free_flow_is_not_timed():
    """The map lacks the street from B to E, and the route around it would take 70 km/h."""
    town = Drawing("A    B E    F\n\n     C D", "ABCDEF", scale_m=100, highway=["residential"])
    positions = [(20, 0), (250, 0), (480, 0), (720, 0), (950, 0), (1180, 0)]
    result = town.match(positions, 33)
    assert town.route(result) == "AB BC CD DE EF"
    assert result.edge_speeds.timed_traversals.tolist() == 5 * [0]

    slow_result = town.match(positions, 60)
    assert slow_result.edge_speeds.timed_traversals.tolist() == 5 * [1]


@pytest.mark.parametrize(
    ("highway", "maxspeed", "expected_kmh"),
    [
        ("residential", None, 90),
        ("residential", 20, 70),
        ("residential", 100, 130),
        ("motorway", None, 250),
        (None, None, 250),
        (None, 50, 115),
    ],
)
def test_the_top_speed_follows_the_class_and_the_limit(highway, maxspeed, expected_kmh):
    roads = build_street([0, 100], highway=[highway], maxspeed=[maxspeed])
    assert 3.6 * compute_top_speeds_mps(roads)[0] == pytest.approx(expected_kmh)


@given(
    st.lists(
        st.tuples(st.floats(1, 500), st.floats(1, 40), st.floats(1, 40), st.floats(0, 30)),
        min_size=1,
        max_size=8,
    ),
    st.floats(1.01, 20),
)
def test_a_gap_is_divided_as_bisection_divides_it(parts, time_ratio):
    length_m, speed_mps, bound_mps, headroom_mps = np.float32(parts).T.copy()
    top_mps = (bound_mps + headroom_mps).astype(float)
    gap_s = float(np.float32(time_ratio * (length_m / top_mps).sum()))
    legs = np.array([*enumerate(length_m)], DRIVEN_LEG)
    ends = [(0, 0, gap_s, length_m.sum(), True), (len(legs) - 1, length_m[-1], 0, 0, True)]
    paces = EdgePaces(1 / speed_mps, 1 / bound_mps)
    actual_s = compute_leg_durations_s(Drives(legs, np.array(ends, DRIVEN_FIX)), paces, top_mps)

    def divide_time(level):
        """From 0 to 1, move from the top speeds to the bounds. Above 1, scale the paces."""
        if level <= 1:
            return length_m * (level / bound_mps + (1 - level) / top_mps)
        return length_m * np.maximum(1 / bound_mps, (level - 1) / speed_mps)

    low, high = 0.0, 1000.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if divide_time(middle).sum() < gap_s else (low, middle)
    np.testing.assert_allclose(actual_s, divide_time(low), rtol=1e-3, atol=1e-3)


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 5, 30, 120, 1200]))
def test_no_row_exceeds_its_roads_top_speed(seed, interval_s):
    """Cars change speed at random up to 50 m/s, on random classes, with noise and an outage."""
    rng = np.random.default_rng(seed)
    nodes_m = np.cumsum(rng.uniform(5, 900, 11))
    highway = rng.choice([*ROAD_CLASSES], 10)
    roads = build_street(nodes_m, highway=highway, maxspeed=rng.choice([np.nan, 30, 90], 10))
    gaps_s = rng.choice([1, 1, 2], (20, 60)) * interval_s
    speed_mps = rng.uniform(0, min(50, 1500 / interval_s), (20, 1)) * rng.uniform(0.7, 1, (20, 60))
    east_m = nodes_m[0] + (gaps_s * speed_mps).cumsum(1) + rng.normal(0, 5, gaps_s.shape)
    is_reported = (abs(east_m - rng.uniform(0, 4000)) > 300) & (east_m < nodes_m[-1])
    rows = trajlib.recover(build_fleet(gaps_s.cumsum(1), east_m, is_reported), roads).edge_speeds
    assert len(rows)
    assert_reachable_speeds(rows, roads)


def test_the_paces_do_not_depend_on_how_the_trips_are_batched(roads, truth):
    periodic, dense = observe(truth, every_s=40), observe(truth, every_s=10)
    irregular = dense.sample(frac=0.3, random_state=0).assign(trip_id=lambda f: f.trip_id + "b")
    feed = pd.concat([periodic, irregular]).drop(columns="vehicle_id")
    answer = trajlib.recover(feed, roads)._outcome.rows.answer
    priors = get_road_priors(roads)

    def estimate_in_batches(batch_count):
        batches = (
            answer.take(np.arange(i, answer.trips.size, batch_count)) for i in range(batch_count)
        )
        parts = [EdgeTotals.from_drives(Drives.from_answer(b), b.trips, priors) for b in batches]
        return estimate_paces(parts, priors)

    np.testing.assert_array_equal(estimate_in_batches(1), estimate_in_batches(7))
