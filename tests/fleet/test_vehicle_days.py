"""Where a vehicle's trips end, and which day and state each of its metres and seconds gets."""

import numpy as np
import pandas as pd
import pytest

import trajlib
from tests.drawing import NOON, fixes


def recover(seconds, x, start=NOON, cleaning=None, **columns):
    rows = fixes(np.c_[x, np.zeros(len(x))], seconds, start=start, vehicle_id="v")
    return trajlib.recover(rows.assign(**columns), model="linear", step_s=60, cleaning=cleaning)


@pytest.mark.parametrize("steps_s", [[660], [1200], [300, 300, 840], [5, 700], [5, 5, 650], [1790]])
def test_a_device_that_reports_seldom_makes_one_trip(steps_s):
    seconds = np.cumsum(steps_s * 12 + steps_s[:-1])
    result = recover(seconds, 6.0 * seconds)
    assert result.trips.fixes.tolist() == [len(seconds)]
    assert result.vehicle_days.driving_s.sum() == np.ptp(seconds)
    assert result.vehicle_days.length_m.sum() == pytest.approx(6 * np.ptp(seconds), rel=1e-3)


def test_a_signal_gap_ends_the_trip_but_the_moving_vehicle_is_not_off():
    seconds = np.r_[0:601:30, 1500:2101:30]
    result = recover(seconds, 10.0 * seconds)
    (day,) = result.vehicle_days.itertuples()
    assert result.trips.end_reason.tolist() == ["silence", "silence"]
    assert day.driving_s == 2100
    assert (day.length_m, day.between_trips_m) == pytest.approx((12_000, 9000), rel=0.01)


@pytest.mark.parametrize(("lone_m", "reason"), [(3020, "parked"), (9000, "isolated")])
def test_a_lone_fix_is_parked_only_if_it_has_not_moved(lone_m, reason):
    seconds = np.r_[0:301:30, 3000, 6000:6301:30]
    x = np.r_[10 * seconds[:11], lone_m, 20_000 + 10 * seconds[:11]]
    assert recover(seconds, x).rejects.reason.tolist() == [reason]


@pytest.mark.parametrize("names", [{}, {"trip_id": "t"}])
@pytest.mark.parametrize("interval_s", [10, 420])
def test_distance_and_time_go_to_the_same_local_day(names, interval_s):
    seconds = np.arange(0, 8401, interval_s)
    start = NOON + pd.Timedelta(hours=11, minutes=50)
    days = recover(seconds, 10.0 * seconds, start, occupied=1, **names).vehicle_days
    assert days.driving_s.tolist() == [600, 7800]
    assert days.length_m.tolist() == pytest.approx([6000, 78_000], rel=1e-3)
    assert days.occupied_m.tolist() == days.length_m.tolist()
    assert (days.trips.tolist(), days.fares.tolist()) == ([1, 0], [1, 0])


@pytest.mark.parametrize("heartbeat_s", [60, 900, 7200, None])
@pytest.mark.parametrize(("stay_h", "off_duty_h"), [(2, 3), (4, 3), (14, 3), (4, 5), (2, 1)])
def test_a_long_stay_is_off_duty_whether_or_not_the_receiver_reports(
    heartbeat_s, stay_h, off_duty_h
):
    stay_s = 3600 * stay_h
    driving = np.arange(0, 601, 30)
    seconds = np.r_[
        driving[:-1], 600 : 600 + stay_s : heartbeat_s or stay_s, 600 + stay_s + driving
    ]
    x = 10.0 * (seconds - np.clip(seconds - 600, 0, stay_s))
    result = recover(seconds, x, cleaning={"off_duty_s": 3600 * off_duty_h}, occupied=0)
    day = result.vehicle_days.sum(numeric_only=True)
    is_off_duty = stay_h >= off_duty_h
    assert day.waiting_s == pytest.approx(0 if is_off_duty else stay_s, abs=30)
    assert day.driving_s == pytest.approx(1200, abs=30)
    assert day.empty_s == day.driving_s + day.waiting_s
    assert (result.stays.off_duty == is_off_duty).all()


@pytest.mark.parametrize(
    ("silent_s", "moved_m", "is_waiting"),
    [(1200, 300, True), (700, 200, True), (3600, 900, True), (1200, 3000, False)],
)
def test_a_silent_creep_along_a_queue_is_waiting(silent_s, moved_m, is_waiting):
    driving = np.arange(0, 301, 30)
    seconds = np.r_[driving, 300 + silent_s + driving]
    result = recover(seconds, np.r_[10 * driving, 3000 + moved_m + 10 * driving])
    assert result.vehicle_days.waiting_s.item() == pytest.approx(silent_s * is_waiting, abs=30)


@pytest.mark.parametrize("flickers", [[15], [15, 16], [15, 17, 19], [10, 11, 12, 40]])
@pytest.mark.parametrize("is_hired", [True, False])
@pytest.mark.parametrize("interval_s", [2, 10, 30])
def test_a_flicker_at_speed_changes_no_fare(flickers, is_hired, interval_s):
    seconds = interval_s * np.arange(60)
    occupied = np.isin(np.arange(60), flickers) != is_hired
    assert recover(seconds, 20.0 * seconds, occupied=occupied).trips.occupied.tolist() == [is_hired]


def test_a_quick_change_of_passengers_at_a_stop_is_two_fares():
    seconds = 10 * np.arange(40)
    x = 10.0 * (seconds - np.clip(seconds - 190, 0, 20))
    assert recover(seconds, x, occupied=seconds != 200).vehicle_days.fares.item() == 2


@pytest.mark.parametrize("placeholder", ["0", "-1", "0000", "None", "vacant", "999999"])
@pytest.mark.parametrize("fare_s", [30, 600, 9000])
def test_a_placeholder_id_names_no_trip(placeholder, fare_s):
    seconds = np.arange(0, 3 * (600 + fare_s) + 600, 30)
    fare, into_s = np.divmod(seconds, 600 + fare_s)
    trip_id = np.where(into_s >= 600, (fare + 1).astype(str), placeholder)
    result = recover(seconds, 10.0 * seconds, trip_id=trip_id)
    trips = result.trips.sort_values(["start_time", "end_time"])
    assert trips.source_trip_id.fillna("").tolist() == ["", "1", "", "2", "", "3", ""]
    assert trips.start_time[1:].tolist() == trips.end_time[:-1].tolist()
    assert trips.end_reason[::2].tolist() == ["pick_up"] * 3 + ["silence"]
    assert trips.length_m.sum() == pytest.approx(10 * seconds[-1], rel=1e-3)
    assert result.vehicle_days.length_m.sum() == pytest.approx(trips.length_m.sum())


def test_a_real_trip_may_have_the_id_zero():
    seconds = np.r_[0:301:30, 1500:2401:30]
    trip_id = np.where(seconds < 2000, 0, 1)
    assert recover(seconds, 5.0 * seconds, trip_id=trip_id).trips.trip_id.tolist() == ["0", "1"]


def test_a_placeholder_within_a_fare_joins_it():
    seconds = 30 * np.arange(30)
    trip_id = np.where((seconds < 200) | (seconds == 450) | (seconds > 700), "0", "7")
    result = recover(seconds, 10.0 * seconds, trip_id=trip_id, occupied=trip_id != "0")
    assert result.trips.sort_values("start_time").fixes.tolist() == [7, 17, 6]


def test_a_drive_that_two_named_trips_share_counts_once():
    seconds = np.r_[0:601:30, 300:901:30]
    result = recover(seconds, 10.0 * seconds, trip_id=np.repeat(["a", "b"], 21))
    assert result.vehicle_days.length_m.item() == pytest.approx(9000, rel=1e-3)


@pytest.mark.parametrize(
    ("value", "empty_s", "trip_state"), [(None, 300, False), ("Busy", 30, pd.NA)]
)
def test_only_an_empty_occupied_cell_keeps_the_last_state(value, empty_s, trip_state):
    seconds = 60 * np.arange(6)
    result = recover(seconds, 8.0 * seconds, occupied=["Vacant", *[value] * 5])
    assert result.vehicle_days.empty_s.item() == empty_s
    assert result.trips.occupied.tolist()[0] is trip_state
