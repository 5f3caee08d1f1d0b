"""No route between two fixes, and no step between two points, needs more than a car's speed."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from tests.drawing import fixes
from tests.roads.drawn import table
from trajlib.config.kernel_settings import Tuning
from trajlib.core.clocks import US_PER_S
from trajlib.core.reach import MAX_CAR_MPS, POSITION_SLACK_M
from trajlib.core.trips import Trips
from trajlib.matching.matcher import Matcher
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer
from trajlib.simulate import city


def measure_route_m(routes, places):
    legs = routes.legs[places.leg]
    return legs["route_m"] + places.along_m - legs["from_m"]


@pytest.mark.parametrize(("interval_s", "piece_count"), [(1, 2), (10, 1)])
def test_a_loop_that_no_car_has_the_time_for_breaks_the_route(interval_s, piece_count):
    line = [(-600, 0), (0, 0), (0, 130), (12, 130), (12, 0), (600, 0)]
    roads = trajlib.read_roads(table(*pairwise(line), oneway=True, highway="motorway"))
    x = np.arange(-490, 500, 20)
    seconds = np.arange(len(x)) + (interval_s - 1) * (x > 0)
    result = trajlib.match(fixes(np.c_[x + 12 * (x > 0), 0 * x], seconds), roads)
    assert result.traversals.piece.nunique() == piece_count


@pytest.fixture(scope="module")
def matcher(roads):
    return Matcher(roads)


@given(seed=st.integers(0, 10**6), interval_s=st.sampled_from([1, 2, 5, 15, 60]))
def test_a_route_between_two_fixes_on_the_road_is_within_reach(matcher, seed, interval_s):
    rng = np.random.default_rng(seed)
    heading = np.cumsum(rng.normal(0, 0.8, 60))
    step_m = interval_s * rng.uniform(0, 45, 60) * np.exp(1j * heading)
    position_m = np.cumsum(step_m)
    lon, lat = city.to_degrees(position_m.real, position_m.imag)
    trip = Trips(np.array([0, 60]), np.arange(60) * interval_s * US_PER_S, lon, lat)
    routes, places = matcher.match(trip, Tuning())
    is_off_map = routes.legs["edge"] < 0
    is_routed = np.diff(np.cumsum(is_off_map)[places.leg]) == 0
    route_m = np.diff(measure_route_m(routes, places))[is_routed]
    assert (route_m <= MAX_CAR_MPS * interval_s + POSITION_SLACK_M + 1e-3).all()


@pytest.mark.parametrize("leap_share", [0.0, 0.5, 1.0])
def test_a_model_that_leaps_along_its_route_is_held_to_the_speed_of_a_car(leap_share):
    class Leaping(Linear):
        def recover(self, trips, queries, context):
            recovery = super().recover(trips, queries, context)
            gap_m = recovery.routes.legs["to_m"][1]
            has_leapt = queries.time_us[1:-1] > leap_share * trips.time_us[1]
            recovery.places.leg[1:-1] = 1
            recovery.places.along_m[1:-1] = gap_m * has_leapt
            return recovery

    setup = ModelSetup(None)
    trip = Trips(np.array([0, 2]), np.array([0, 100 * US_PER_S]), np.array([0, 0.02]), np.zeros(2))
    answer = Recoverer(Leaping(setup), setup).answer(trip, on_grid(trip, 5 * US_PER_S), {})
    step_m = np.diff(measure_route_m(*answer.recovery[:2]))
    assert not answer.errors
    assert step_m.min() >= 0
    assert step_m.max() == pytest.approx(5 * MAX_CAR_MPS)
    assert step_m.sum() == pytest.approx(2226, abs=5)
