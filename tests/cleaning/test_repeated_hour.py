"""Local times on the night that Lisbon's clocks go back from 02:00 to 01:00."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib

ZONE = "Europe/Lisbon"
CHANGE = pd.Timestamp("2024-10-27 01:00", tz="UTC")


def eastwards(first_s, last_s, every_s=60):
    """A drive at 10 m/s, in seconds from the change."""
    seconds = np.arange(first_s, last_s, every_s)
    time = CHANGE + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"trip_id": "t", "time": time, "lon": -8 + seconds * 1.2e-4, "lat": 41.0})


def from_local(fixes):
    local = fixes.assign(time=fixes.time.dt.tz_convert(ZONE).dt.tz_localize(None))
    return trajlib.recover(local.sample(frac=1, random_state=0), timezone=ZONE, step_s=None)


@pytest.mark.parametrize("every_s", [15, 47, 60])
def test_a_drive_through_both_passes_gets_its_true_times(every_s):
    fixes = eastwards(-5000, 5000, every_s)
    result = from_local(pd.concat([fixes, fixes[5:7]]))
    assert result.points.time.tolist() == fixes.time.tolist()
    assert result.points.raw_lon.tolist() == fixes.lon.tolist()
    assert result.rejects.reason.tolist() == ["duplicate"] * 2


def recover_in_order(fixes):
    local = fixes.assign(time=fixes.time.dt.tz_convert(ZONE).dt.tz_localize(None))
    return trajlib.recover(local, timezone=ZONE, step_s=None)


def assert_true_times(result, fixes):
    expected = fixes.rename(columns={"lon": "raw_lon"})[["time", "raw_lon"]].drop_duplicates()
    assert len(result.points.merge(expected)) == len(result.points)
    assert len(result.points) + len(result.rejects) == len(fixes)


@pytest.mark.parametrize("first_off_s", [-3600, 0], ids=["first pass", "second pass"])
def test_a_taxi_that_is_off_for_one_pass_and_resumes_in_place_is_ambiguous(first_off_s):
    fixes = eastwards(-5400, 1800, 30)
    is_resumed = fixes.time >= CHANGE + pd.Timedelta(seconds=first_off_s)
    fixes.loc[is_resumed, "time"] += pd.Timedelta(hours=1)
    result = from_local(fixes)
    assert_true_times(result, fixes)
    assert result.rejects.reason.tolist() == ["ambiguous_time"] * 120


@pytest.mark.parametrize("fault", ["outlier", "stale position", "second receiver"])
def test_faulty_positions_are_not_taken_for_the_other_pass(fault):
    fixes = eastwards(-4200, 0, 15)
    row = np.arange(len(fixes))
    is_faulty = {
        "outlier": row == 41,
        "stale position": (row > 40) & (row % 3 == 0),
        "second receiver": row % 3 == 1,
    }[fault]
    fixes["lon"] = fixes.lon.mask(is_faulty, -9 if fault == "stale position" else fixes.lon + 0.5)
    assert_true_times(from_local(fixes), fixes)


@pytest.mark.parametrize(
    "order",
    [
        np.r_[:30, 31:45, 30, 45:80],
        np.r_[:25, 60, 25:60, 61:80],
        np.r_[:20, 60:80, 20:60],
        np.r_[:70, 35:80],
    ],
    ids=["a late row", "a buffer", "a late upload", "overlapping files"],
)
def test_rows_that_arrive_late_are_no_second_pass(order):
    fixes = eastwards(-4800, 0).iloc[order]
    assert_true_times(recover_in_order(fixes), fixes)


def test_a_fix_that_overtakes_the_buffer_is_not_put_in_the_first_pass():
    spells = [(-4800, -4000), (300, 301), (-240, 300), (360, 4000)]
    fixes = pd.concat(eastwards(*spell) for spell in spells)
    assert_true_times(recover_in_order(fixes), fixes)


def test_a_short_drive_over_the_change_is_kept_in_time_order():
    fixes = pd.concat([eastwards(-4800, -4200), eastwards(-400, 400)])
    assert recover_in_order(fixes).points.time.tolist() == fixes.time.tolist()


def test_a_device_that_uploads_hourly_is_not_placed_by_the_order_of_arrival():
    taxis = [eastwards(-14_000 + n, 14_000).assign(trip_id=str(n)) for n in range(12)]
    fixes = pd.concat(taxis, ignore_index=True)
    arrival = fixes.time.mask(fixes.trip_id == "0", fixes.time + pd.Timedelta(minutes=50))
    result = recover_in_order(fixes.loc[arrival.sort_values().index])
    assert_true_times(result, fixes)
    assert set(result.rejects.trip_id) <= {"0"}


def test_a_trip_inside_the_hour_is_a_reject_and_not_a_guess():
    assert set(from_local(eastwards(-2000, -1000)).rejects.reason) == {"ambiguous_time"}


@given(st.lists(st.integers(-6000, 6000), min_size=2, max_size=6, unique=True), st.integers(5, 120))
def test_no_fix_is_given_a_wrong_time(ends_s, every_s):
    ends_s.sort()
    spells = zip(ends_s[::2], ends_s[1::2], strict=False)
    fixes = pd.concat(eastwards(first_s, last_s, every_s) for first_s, last_s in spells)
    result = from_local(fixes)
    assert len(
        result.points.merge(fixes.rename(columns={"lon": "raw_lon"}), on=["time", "raw_lon"])
    ) == len(result.points)
    assert len(result.points) + len(result.rejects) == len(fixes)


def fleet(seed):
    """Forty taxis with no beat, whose trips of up to 15 minutes mostly lie within one pass."""
    rng = np.random.default_rng(seed)
    starts_s = np.cumsum(rng.integers(900, 1500, (40, 14)), axis=1) - 9000
    parts = []
    for (taxi, _), start_s in np.ndenumerate(starts_s):
        seconds = start_s + np.cumsum(rng.integers(1, 90, 10))
        parts.append(np.c_[[taxi] * 10, [rng.integers(1e9)] * 10, seconds, seconds - start_s])
    rows = pd.DataFrame(np.concatenate(parts), columns=["vehicle_id", "trip_id", "s", "driven_s"])
    time = CHANGE + pd.to_timedelta(rows.s, unit="s")
    rows = rows.assign(time=time, lon=-8 + rows.driven_s * 1e-4, lat=41.0)
    delay_s = rng.exponential(20, len(rows)) + 900 * (rng.random(len(rows)) < 0.01)
    return rows.assign(
        local=time.dt.tz_convert(ZONE).dt.tz_localize(None), arrival=rows.s + delay_s
    )


@pytest.mark.parametrize(
    ("order", "is_rising", "least_kept"),
    [
        (["s"], True, 1),
        (["s"], False, 1),
        (["arrival"], True, 0.99),
        (["vehicle_id", "s"], True, 1),
        (["local"], True, 0),
        (["trip_id", "s"], True, 0),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_files_own_order_places_the_repeated_hour(order, is_rising, least_kept, seed):
    rows = fleet(seed).sort_values(order, ascending=is_rising)
    result = trajlib.recover(rows.assign(time=rows.local), timezone=ZONE, step_s=None)
    truth = rows.astype({"trip_id": str})[["trip_id", "time"]]
    assert len(result.points.merge(truth)) == len(result.points)
    assert len(result.rejects) <= (1 - least_kept) * (rows.local.dt.hour == 1).sum()
