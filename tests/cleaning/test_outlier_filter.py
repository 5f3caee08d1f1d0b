"""Each kind of receiver fault, in several shapes, costs its own fixes and no distance."""

import numpy as np
import pandas as pd
import pytest

import trajlib
from tests.drawing import NOON, fixes, metres

INTERVALS_S = [1, 10, 60]


def build_drive(count, interval_s, speed_mps=12.0, noise_m=2.0):
    """Return the positions of a drive along a wide curve."""
    angle = speed_mps * interval_s * np.arange(count) / 40_000
    positions = 40_000 * np.c_[np.sin(angle), 1 - np.cos(angle)]
    return positions + np.random.default_rng(0).normal(0, noise_m, positions.shape)


def recover(rows, **options):
    return trajlib.recover(rows, **{"model": "linear", "step_s": None} | options)


@pytest.mark.parametrize("interval_s", INTERVALS_S)
@pytest.mark.parametrize("jump_m", [8000, 50_000, 3e6])
@pytest.mark.parametrize("ids", [{"trip_id": "t"}, {"vehicle_id": "v"}])
def test_a_lasting_jump_breaks_the_trip_and_adds_no_distance(interval_s, jump_m, ids):
    positions = build_drive(60, interval_s, noise_m=0)
    positions[25:, 1] += jump_m
    result = recover(fixes(positions, interval_s, **ids), step_s=5)
    trips = result.trips
    assert trips.fixes.tolist() == [25, 35]
    assert (trips.end_reason[0], trips.start_reason[1]) == ("jump", "jump")
    assert trips.trip_id.is_unique
    assert trips.length_m.sum() == pytest.approx(58 * 12 * interval_s, rel=0.03)
    assert not result.points.time.between(*trips.end_time[:1], trips.start_time[1], "neither").any()


def test_the_parts_of_a_broken_named_trip_share_its_source_id_and_are_one_fare():
    positions = build_drive(20, 30)
    positions[10:, 1] += 30_000
    rows = fixes(positions, 30, trip_id="t", vehicle_id="v").assign(occupied=True)
    at = pd.DataFrame({"trip_id": "t", "time": NOON + pd.to_timedelta([15, 285, 405], unit="s")})
    result = recover(rows, at=at)
    assert result.trips.trip_id.tolist() == ["t", f"t-{NOON.value // 10**6 + 300_000}"]
    assert result.trips.source_trip_id.tolist() == ["t", "t"]
    assert result.points.time[~result.points.observed].tolist() == at.time[[0, 2]].tolist()
    assert result.vehicle_days.fares.item() == 1


def test_a_drive_between_two_lasting_jumps_is_kept():
    positions = build_drive(150, 30)
    positions[60:, 1] += 10_000
    positions[90:, 1] += 10_000
    assert recover(fixes(positions, 30)).trips.fixes.tolist() == [60, 30, 60]


@pytest.mark.parametrize("fault_count", [1, 2, 5, 9])
def test_a_drive_between_two_equal_faults_is_kept(fault_count):
    positions = build_drive(120, 30)
    positions[:fault_count, 1] += 20_000
    positions[-fault_count:, 1] += 20_000
    rejected = recover(fixes(positions, 30)).rejects.index
    assert not rejected.isin(range(fault_count, 120 - fault_count)).any()


@pytest.mark.parametrize(("drift_m", "drift_s"), [(200, 20), (200, 5), (120, 60), (400, 10)])
def test_two_drifts_in_a_dense_drive_cost_a_few_fixes(drift_m, drift_s):
    positions = build_drive(2000, 1, speed_mps=20, noise_m=0.3)
    for start in (300, 1700):
        positions[start : start + drift_s, 1] += np.linspace(0, drift_m, drift_s)
    result = recover(fixes(positions, 1))
    assert len(result.rejects) <= 2 * (drift_s + 2)
    assert result.trips.length_m.sum() == pytest.approx(40_000, rel=0.02)


@pytest.mark.parametrize("interval_s", [10, 60])
@pytest.mark.parametrize("parked_per_fix", [1, 3])
@pytest.mark.parametrize(("delay_s", "away_m"), [(0, 20_000), (1, 20_000), (1, 3000)])
def test_a_parked_second_receiver_does_not_displace_the_moving_one(
    interval_s, parked_per_fix, delay_s, away_m
):
    moving = fixes(build_drive(60, interval_s), interval_s, vehicle_id="v")
    seconds = delay_s + np.arange(60 * parked_per_fix) * interval_s / parked_per_fix
    positions = np.random.default_rng(1).normal([0, -away_m], 10, (len(seconds), 2))
    rows = pd.concat([moving, fixes(positions, seconds, vehicle_id="v")], ignore_index=True)
    result = recover(rows)
    assert result.rejects.index.isin(moving.index).sum() <= 3
    assert result.trips.length_m.sum() == pytest.approx(59 * 12 * interval_s, rel=0.05)


@pytest.mark.parametrize("interval_s", [10, 60])
@pytest.mark.parametrize(("lag", "count"), [(2, 1), (6, 1), (20, 1), (5, 3)])
def test_resent_positions_are_rejected(interval_s, lag, count):
    positions = build_drive(50, interval_s)
    positions[30 : 30 + count] = positions[30 - lag : 30 - lag + count]
    assert recover(fixes(positions, interval_s)).rejects.index.tolist() == [*range(30, 30 + count)]


@pytest.mark.parametrize("interval_s", [15, 60, 120])
@pytest.mark.parametrize("speed_mps", [8, 20])
def test_a_shuttle_that_repeats_its_exact_positions_is_kept(interval_s, speed_mps):
    for leg_fixes in (3, 4, 10):
        x = speed_mps * interval_s * abs(np.arange(60) % (2 * leg_fixes) - leg_fixes)
        assert recover(fixes(np.c_[x, 0 * x], interval_s)).rejects.empty


@pytest.mark.parametrize("interval_s", INTERVALS_S)
def test_a_steady_fast_drive_is_kept_unless_the_setting_forbids_it(interval_s):
    seconds = np.arange(0, 1800, interval_s)
    x = np.cumsum(np.interp(seconds, [0, 600, 630, 1200, 1230], [30, 30, 66, 66, 30])) * interval_s
    rows = fixes(np.c_[x, 0 * x], interval_s)
    assert recover(rows).trips.fixes.tolist() == [len(rows)]
    if interval_s > 1:  # A step of a second is within the allowance for noise.
        limited = recover(rows, cleaning={"max_speed_mps": 40})
        assert limited.trips.length_m.sum() < 40 * 1800


@pytest.mark.parametrize("poor_fixes", [[0], [0, 1], [20], [20, 21, 22], range(10, 45), [59]])
def test_fixes_that_declare_a_poor_accuracy_do_not_move_a_parked_car(poor_fixes):
    rng = np.random.default_rng(0)
    positions, accuracy_m = rng.normal(0, 3, (60, 2)), np.full(60, 6.0)
    positions[poor_fixes] = rng.uniform(300, 700, (len(poor_fixes), 2))
    accuracy_m[poor_fixes] = 1200
    result = recover(fixes(positions, 30).assign(accuracy_m=accuracy_m))
    assert result.rejects.reason.to_dict() == dict.fromkeys(poor_fixes, "inaccurate")
    assert result.trips.length_m.item() < 30


def test_a_feed_with_no_accurate_fix_keeps_its_fixes():
    assert recover(fixes(build_drive(30, 30), 30).assign(accuracy_m=800)).rejects.empty


@pytest.mark.parametrize(("poll_s", "update_s"), [(15, 30), (5, 30), (1, 10), (30, 60)])
@pytest.mark.parametrize("speed_mps", [4, 8, 25])
def test_polled_rows_give_steady_driving_and_no_warning(poll_s, update_s, speed_mps, caplog):
    seconds = np.arange(0, 601, poll_s)
    x = speed_mps * (seconds // update_s * update_s)
    rows = fixes(np.c_[x, 0 * x], poll_s).assign(speed_mps=speed_mps)
    points = recover(rows, step_s=poll_s).points
    np.testing.assert_allclose(metres(points)[:, 0], speed_mps * seconds, atol=5)
    assert not caplog.records


@pytest.mark.parametrize("speed_mps", [0, 8, 45])
def test_a_stuck_speed_reading_rejects_nothing(speed_mps):
    x = np.r_[100 * np.arange(20), [2000] * 100, 2000 + 100 * np.arange(20)]
    assert recover(fixes(np.c_[x, 0 * x], 10).assign(speed_mps=speed_mps)).rejects.empty


@pytest.mark.parametrize("shift_h", [-24, -12, -8, -1, 1, 2, 8, 24, -5.3])
@pytest.mark.parametrize("start", ["2024-05-06 12:00", "2024-05-06 23:55"])
def test_a_misdated_fix_does_not_stretch_a_trip(shift_h, start):
    rows = fixes(build_drive(41, 15), start=pd.Timestamp(start, tz="UTC"))
    rows.loc[20, "time"] += pd.Timedelta(hours=shift_h)
    result = recover(rows)
    trips = result.trips[result.trips.fixes > 1]
    assert (trips.end_time - trips.start_time).tolist() == [pd.Timedelta(minutes=10)]
    assert set(result.rejects.reason) <= {"misdated"}


def test_a_named_trip_keeps_a_last_fix_after_a_long_wait():
    rows = fixes(build_drive(11, 30), [*range(0, 300, 30), 3700])
    assert recover(rows).trips.fixes.tolist() == [11]


@pytest.mark.parametrize(("interval_s", "speed_mps"), [(1, None), (3, None), (3, 6), (6, 6)])
def test_circling_is_neither_standing_nor_parking(interval_s, speed_mps):
    angle = 6 * np.arange(0, 901, interval_s) / 20
    rows = fixes(20 * np.c_[np.cos(angle), np.sin(angle)], interval_s, vehicle_id="v")
    result = recover(rows.assign(speed_mps=speed_mps) if speed_mps else rows)
    chord_m = 40 * np.sin(angle[1] / 2)
    assert result.trips.length_m.item() == pytest.approx(chord_m * (len(rows) - 1), rel=0.02)
    assert result.stays.empty


@pytest.mark.parametrize(("noise_m", "speed_mps"), [(3, None), (3, 0), (0, 0)])
def test_a_jump_after_a_long_stop_is_not_spread_over_the_stop(noise_m, speed_mps):
    x = np.r_[100 * np.arange(60), [6000] * 180, 26_000 + 100 * np.arange(60)]
    positions = np.c_[x, 0 * x] + np.random.default_rng(0).normal(0, noise_m, (len(x), 2))
    readings_mps = np.where(x == 6000, speed_mps, 10)
    trips = recover(fixes(positions, 10).assign(speed_mps=readings_mps.astype(float))).trips
    assert trips.end_reason.tolist() == ["jump", "named"]
    assert trips.length_m.sum() == pytest.approx(11_900, rel=0.01)


@pytest.mark.parametrize(
    ("interval_s", "away_m", "count"), [(300, 400, 1), (60, 200, 1), (10, 2000, 8)]
)
def test_a_parked_car_drives_nowhere(interval_s, away_m, count):
    positions = np.random.default_rng(0).normal(0, 3, (100, 2))
    positions[50 : 50 + count, 0] += away_m
    result = recover(fixes(positions, interval_s, vehicle_id="v"))
    assert result.rejects.query("reason == 'jump'").index.tolist() == [*range(50, 50 + count)]
    assert result.trips.empty


@pytest.mark.parametrize(
    ("rows", "shift_s"), [([0], 3600), ([20], -7200), ([8], 7977), (range(8, 13), 8 * 3600)]
)
def test_misdated_ends_and_runs_are_rejected(rows, shift_s):
    seconds = 30 * np.arange(21)
    seconds[rows] += shift_s
    rejects = recover(fixes(build_drive(21, 30), seconds)).rejects
    assert rejects.reason.to_dict() == dict.fromkeys(rows, "misdated")


@pytest.mark.parametrize(("count", "index"), [(2, 0), (2, 1), (3, 0), (9, 0), (9, 4), (9, 8)])
@pytest.mark.parametrize("north_m", [-3000, 3000])
def test_of_two_fixes_at_one_instant_the_one_on_the_track_is_kept(count, index, north_m):
    positions = build_drive(count, 90)
    clash = fixes(positions[index] + [0, north_m], [90 * index])
    rows = pd.concat([fixes(positions, 90), clash], ignore_index=True)
    assert recover(rows).rejects.reason.to_dict() == {count: "clashing_time"}
