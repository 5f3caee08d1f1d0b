"""Invariant 6: positions are on the globe and within reach of their fixes, and radii positive."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajlib
from tests.promises import assert_reachable_speeds
from trajlib.core import geo
from trajlib.core.routes import straight_routes
from trajlib.core.trips import Trips
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import ModelSetup, Recovery
from trajlib.recovery.queries import interpolate, on_grid
from trajlib.recovery.recoverer import Recoverer
from trajlib.simulate.receiver import observe

SETUP = ModelSetup(None)


def build_trip(speed_mps, interval_s, lon=-8.6, lat=41.0):
    """Return five fixes of a steady drive to the east."""
    seconds = np.arange(5) * interval_s
    offset_m = np.c_[speed_mps * seconds, 0.0 * seconds]
    positions = geo.moved(np.full(5, lon), np.full(5, lat), offset_m)
    return Trips(np.array([0, 5]), seconds * 1_000_000, *positions)


def run_plug_in(trips, edit):
    """Return the answer of a plug-in whose straight lines `edit(lon, lat, radius_m)` changes."""

    class PlugIn(Linear):
        def recover(self, trips, queries, context):
            lon, lat = (
                interpolate(trips.offsets, trips.time_us, axis, queries)
                for axis in (trips.lon, trips.lat)
            )
            radius_m = np.full(len(lon), 30.0)
            edit(lon, lat, radius_m)
            points = Trips(queries.offsets, queries.time_us, lon, lat)
            return Recovery(*straight_routes(points), radius_m)

    return Recoverer(PlugIn(SETUP), SETUP).answer(trips, on_grid(trips, 10_000_000), {})


@given(st.integers(0, 48), st.floats(0, 0.1))
def test_one_displaced_point_fails_the_trip_if_a_car_cannot_reach_it(index, north_deg):
    """The car stands, so a position's reach is 250 m plus 70 m/s from the nearer fix."""
    trips = build_trip(0, 120)._replace(lat=41 + np.arange(5) % 2 * 1e-3)  # Too wide for a stand.
    nearest_s = min(index % 12, 12 - index % 12) * 10
    excess_m = north_deg * 111_000 - (250 + nearest_s * 70)
    answer = run_plug_in(trips, lambda lon, lat, radius_m: np.add.at(lat, index, north_deg))
    if excess_m > 250:
        assert "out of reach" in answer.errors[0]
        assert answer.points.columns["lat"].max() == pytest.approx(41.001)
    elif excess_m < -120:
        assert not answer.errors


def test_a_model_that_never_leaves_the_first_fix_fails():
    answer = run_plug_in(build_trip(12, 60), lambda lon, lat, radius_m: lon.fill(lon[0]))
    assert "out of reach" in answer.errors[0]


def test_a_model_may_replace_an_outlier():
    trips = build_trip(12, 60)
    trips.lat[2] += 0.005
    assert not run_plug_in(trips, lambda lon, lat, radius_m: lat.fill(41)).errors


def test_an_unknown_radius_is_null_and_an_exact_fix_gets_a_positive_one():
    def edit(lon, lat, radius_m):
        radius_m[:2] = 0, np.nan

    answer = run_plug_in(build_trip(12, 60), edit)
    assert not answer.errors
    np.testing.assert_array_equal(answer.points.columns["radius90_m"][:3], [1 / 64, np.nan, 30])


@pytest.mark.parametrize(
    "trips",
    [build_trip(250, 600), build_trip(30, 120, lon=179.95), build_trip(30, 120, lat=78.0)],
    ids=["faster than a car", "across the date line", "arctic"],
)
def test_straight_lines_between_any_fixes_are_within_reach(trips):
    answer = Recoverer(Linear(SETUP), SETUP).answer(trips, on_grid(trips, 10_000_000), {})
    assert not answer.errors


@settings(max_examples=12)
@given(
    st.sampled_from(["linear", "spline", "hmm"]),
    st.sampled_from([1, 5, 30, 120, 1200]),
    st.integers(0, 2**32 - 1),
)
def test_no_untrained_model_breaks_an_invariant_on_a_faulty_feed(
    roads, truth, model, interval_s, seed
):
    rng = np.random.default_rng(seed)
    trip_ids = rng.choice(truth.trip_id.unique(), 8)
    feed = observe(truth[truth.trip_id.isin(trip_ids)], every_s=interval_s, noise_m=15)
    feed = feed[rng.random(len(feed)) < 0.8]
    is_outlier = rng.random(len(feed)) < 0.05
    feed = feed.assign(lat=feed.lat + is_outlier * rng.normal(0, 0.004, len(feed)))
    result = trajlib.recover(feed, roads, model=model, step_s=5)
    assert (result.trips.status != "model_failed").all()
    assert result.points.radius90_m.between(0, np.inf, inclusive="neither").all()
    assert_reachable_speeds(result.edge_speeds, roads)
