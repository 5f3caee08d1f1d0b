import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajlib
from tests.drawing import NOON, fixes, metres
from trajlib.core import geo
from trajlib.simulate import city
from trajlib.simulate.fleet import STEP_M, Traffic, drive_day
from trajlib.simulate.receiver import observe
from trajlib.simulate.shifts import as_shifts

ZONE = "Europe/Lisbon"


def recover(east_m, every_s=60, start=NOON, **columns):
    """A vehicle with no trip ids and no map, on a line from west to east."""
    rows = fixes([(x, 0) for x in east_m], every_s, start=start, vehicle_id="v")
    return trajlib.recover(rows.assign(**columns), timezone=ZONE)


def driving(from_m, minutes):
    return [from_m + 500 * minute for minute in range(minutes)]


@pytest.fixture(scope="module")
def shifts(roads):
    day = datetime.date(2025, 6, 3)
    truth = as_shifts(drive_day(Traffic(roads), day, city.TIMEZONE, taxis=12, trips_each=20))
    is_next = truth.vehicle_id == truth.vehicle_id.shift()
    places = (truth.lon.shift(), truth.lat.shift(), truth.lon, truth.lat)
    step_m = np.where(is_next, geo.distances_m(*map(np.array, places)), 0)
    is_still = is_next & (step_m <= 1.05 * STEP_M)
    stands_s = is_still.groupby((~is_still).cumsum()).sum()
    is_pick_up = (truth.occupied == 1) & ((truth.occupied.shift() == 0) | ~is_next)
    return truth, {
        "occupied_s": truth.occupied.sum(),
        "fares": is_pick_up.sum(),
        "waiting_s": stands_s[stands_s >= 120].sum(),
        "empty_m": step_m[truth.occupied == 0].sum(),
    }


@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
@pytest.mark.parametrize("every_s", [15, 60, 120])
def test_a_fleets_days_agree_with_the_simulator(roads, shifts, every_s, seed):
    truth, expected = shifts
    feed = observe(truth, every_s=every_s, seed=seed).drop(columns="trip_id")
    found = trajlib.recover(feed, roads, timezone=city.TIMEZONE).vehicle_days[list(expected)].sum()
    for name, value in expected.items():
        # Two fixes that far apart cannot show a driver's small detours.
        within = 0.04 if (name, every_s) == ("empty_m", 120) else 0.02
        assert found[name] == pytest.approx(value, rel=within), name


def test_a_fare_of_one_fix_is_a_fare_and_no_driving_is_lost():
    result = recover(driving(0, 7), occupied=[0, 0, 0, 1, 0, 0, 0])
    trips = result.trips.sort_values("start_time")
    assert trips.occupied.tolist() == [False, True, False]
    assert trips.length_m.tolist() == pytest.approx([1250, 500, 1250], abs=2)
    assert trips.start_reason.tolist() == ["silence", "pick_up", "drop_off"]
    assert trips.end_reason.tolist() == ["pick_up", "drop_off", "silence"]
    starts = trips.rename(columns={"start_lon": "lon", "start_lat": "lat"})
    assert metres(starts)[:, 0] == pytest.approx([0, 1250, 1750], abs=2)
    assert result.points.observed.sum() == 7
    (day,) = result.vehicle_days.itertuples()
    assert (day.occupied_s, day.empty_s, day.fares) == (60, 300, 1)


@pytest.mark.parametrize("names", [{}, {"trip_id": [1, 1, 1, 2, 2, 2]}])
def test_a_fare_gets_none_of_the_silent_wait_before_it(names):
    seconds = [0, 60, 120, 1800, 1860, 1920]
    result = recover(driving(0, 3) + driving(1000, 3), seconds, occupied=[0] * 3 + [1] * 3, **names)
    assert result.vehicle_days.occupied_s.item() == 120


def test_a_named_fare_gets_none_of_the_time_between_trips():
    result = recover(driving(0, 6), occupied=1, trip_id=[1, 1, 1, 2, 2, 2])
    (day,) = result.vehicle_days.itertuples()
    assert (day.occupied_s, day.empty_s) == (240, 60)


def test_a_creeping_queue_is_one_stay():
    queue = np.repeat(2000 + 70 * np.arange(6), 5).tolist()
    (stay,) = recover(driving(0, 4) + queue + driving(2900, 4)).stays.itertuples()
    assert stay.duration_s == pytest.approx(30 * 60, abs=60)
    assert stay.silent_s == 0


@pytest.mark.parametrize(("wakes_m", "silent_s"), [(1520, [3600]), (4000, [])])
def test_a_silence_is_a_stay_if_the_receiver_wakes_where_it_slept(wakes_m, silent_s):
    result = recover(driving(0, 4) + driving(wakes_m, 3), [0, 60, 120, 180, 3780, 3840, 3900])
    assert result.stays.silent_s.tolist() == silent_s
    assert result.vehicle_days.off_s.item() == 86_400 - 300 - sum(silent_s)


def test_a_red_light_is_no_stay():
    assert recover([*driving(0, 4), 1505, *driving(2000, 3)]).stays.empty


@pytest.mark.parametrize(("date", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_stay_over_midnight_is_shared_by_days_of_any_length(date, hours):
    start = pd.Timestamp(date, tz=ZONE) - pd.Timedelta(minutes=14)
    result = recover(driving(0, 4) + [2000] * 31 + driving(2500, 4), start=start)
    assert result.stays.duration_s.tolist() == [31 * 60]
    days = result.vehicle_days.sort_values("date")
    assert days.waiting_s.tolist() == [630, 1230]
    assert (days.driving_s + days.waiting_s + days.off_s).tolist() == [86_400, hours * 3600]


HOPS = st.tuples(
    st.sampled_from([10, 60, 300, 900, 9000, 40_000]),
    st.sampled_from([0, 0, 0, 30, 200]),
    st.sampled_from([0, 1]),
)


@given(st.lists(HOPS, min_size=2, max_size=40))
def test_any_day_adds_up(hops):
    seconds, step_m, occupied = np.transpose(hops)
    result = recover(step_m.cumsum(), seconds.cumsum(), occupied=occupied)
    days, stays = result.vehicle_days, result.stays.sort_values("start_time")
    assert (days[["driving_s", "waiting_s", "off_s"]] >= 0).all(axis=None)
    working_s = days.driving_s + days.waiting_s
    np.testing.assert_allclose(working_s + days.off_s, 86_400)
    np.testing.assert_allclose((days.occupied_s + days.empty_s).fillna(0), working_s)
    assert days.waiting_s.sum() == pytest.approx(stays.duration_s[~stays.off_duty].sum())
    assert not (stays.start_time < stays.end_time.shift()).any()
    assert days.trips.sum() == len(result.trips)
    assert days.length_m.sum() == pytest.approx(result.trips.length_m.sum(), abs=0.05)
