"""Excursions, freezes, standing, and fixes that name no vehicle."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import trajlib
from tests.drawing import NOON, Drawing, fixes, metres
from trajlib.recovery.standing import _compute_median

STREET = "A" + " " * 400 + "B"


def rejected(rows):
    return trajlib.recover(rows, step_s=None).rejects


@given(
    st.sampled_from([1, 10, 60]),
    st.integers(1, 60),
    st.sampled_from(["moving", "stuck", "scattered"]),
    st.sampled_from([5000, 20_000, 3e6]),
)
def test_an_excursion_is_rejected(every_s, count, kind, away_m):
    x, y = 10.0 * every_s * np.arange(2 * count + 24), np.zeros(2 * count + 24)
    away = slice(12, 12 + count)
    y[away] = away_m
    if kind == "stuck":
        x[away] = x[12]
    elif kind == "scattered":
        # So far that not even the middle fix could be reached and left.
        y[away] += 30 * every_s * count + 9000 * (np.arange(count) % 7)
    rows = fixes(np.c_[x, y], every_s)
    # A place that is as near as the car drives meanwhile may be that of a freeze.
    assume(kind != "stuck" or away_m >= 2 * 10 * every_s * count)
    rejects = rejected(rows)
    assert rejects.index.tolist() == list(range(12, 12 + count))
    assert set(rejects.reason) == {"jump"}


@pytest.mark.parametrize(
    "runs", [(3, 50, 7, 100), (1, 100, 1), (3, 100, 3), (0, 40, 2), (0, 100, 9, 3, 9, 100)]
)
def test_the_true_track_is_told_from_false_runs_around_it(runs):
    is_false = np.repeat(np.arange(len(runs)) % 2 == 0, runs)
    rows = fixes(np.c_[100.0 * np.arange(len(is_false)), 20_000 * is_false], 10)
    assert rejected(rows).index.tolist() == np.flatnonzero(is_false).tolist()


def test_an_excursion_from_a_real_stop_is_not_a_freeze():
    places = [(0, 0)] * 100 + [(20 * i, 9000) for i in range(9)] + [(0, 0)] * 100
    assert rejected(fixes(places, 10)).index.tolist() == list(range(100, 109))


@pytest.mark.parametrize(
    ("every_s", "repeats"), [(1, 4), (1, 300), (5, 1), (5, 18), (15, 2), (15, 30), (60, 3)]
)
@pytest.mark.parametrize("noise_m", [0, 3])
def test_a_freeze_is_mended(every_s, repeats, noise_m):
    count = 2 * repeats + 30
    true_m = 15.0 * every_s * np.arange(count)
    places = np.c_[true_m, 0 * true_m] + np.random.default_rng(0).normal(0, noise_m, (count, 2))
    for first in (5, 15 + repeats):
        places[first + 1 : first + 1 + repeats] = places[first]
    result = trajlib.recover(fixes(places, every_s), step_s=every_s)
    assert result.rejects.reason.tolist() == ["frozen"] * 2 * repeats
    assert np.abs(metres(result.points)[:, 0] - true_m).max() < 15


@given(st.sampled_from([1, 5, 15, 60, 120]), st.integers(20, 900), st.integers(5, 25))
def test_a_real_stop_stays_a_stop(every_s, stop_s, top_mps):
    speed_mps = np.r_[[top_mps] * 300, [0] * stop_s, np.minimum(2.5 * np.arange(400), top_mps)]
    x = np.cumsum(speed_mps)[::every_s]
    assert rejected(fixes(np.c_[x, 0 * x], every_s)).empty


def test_a_freeze_that_begins_in_a_stop_leaves_the_stop():
    x = np.r_[
        50 * np.arange(10), [450] * 132, 1050 + 50 * np.arange(10)
    ]  # It stood for 10 minutes.
    points = trajlib.recover(fixes(np.c_[x, 0 * x], 5), step_s=5).points
    assert points.speed_mps.max() < 11
    assert (points.speed_mps == 0).sum() * 5 > 480


@pytest.mark.parametrize("model", ["linear", "hmm"])
@pytest.mark.parametrize("north_m", [0, 150])
@pytest.mark.parametrize(("every_s", "noise_m"), [(1, 3), (5, 4), (30, 8), (60, 12)])
def test_standing_is_no_distance(model, north_m, every_s, noise_m):
    standing = np.random.default_rng(0).normal([3000, north_m], noise_m, (1800 // every_s, 2))
    roads = Drawing(STREET, "AB").roads
    result = trajlib.recover(fixes(standing, every_s), roads, model=model)
    assert result.trips.length_m.item() < 50
    assert result.points.raw_lon.dropna().is_unique


def test_a_stand_within_a_trip_adds_nothing_and_a_creeping_queue_keeps_its_distance():
    x = np.r_[
        50 * np.arange(20), [1000] * 200, 1000 + 1.5 * np.arange(200), 1300 + 50 * np.arange(20)
    ]
    places = np.c_[x, 0 * x] + np.random.default_rng(0).normal(0, 3, (len(x), 2))
    result = trajlib.recover(fixes(places, 5), step_s=5)
    assert x[-1] < result.trips.length_m.item() < 1.2 * x[-1]
    assert result.trips.length_vs_raw.item() < 0.65
    assert np.abs(metres(result.points)[:, 0] - x).max() < 20


def test_a_fix_with_no_vehicle_joins_the_trip_that_it_fits():
    east = np.c_[150 * np.arange(12), np.zeros(12)]
    both = [
        fixes(east + np.array([0, 5000 * n]), trip_id="1", vehicle_id=cab)
        for n, cab in enumerate("ab")
    ]
    rows = pd.concat(both, ignore_index=True)
    rows.loc[[0, 5, 6, 17, 23], "vehicle_id"] = None
    next_day = fixes(east, start=NOON + pd.Timedelta(days=1), trip_id="1", vehicle_id=None)
    trips = trajlib.recover(pd.concat([rows, next_day])).trips
    assert sorted(zip(trips.vehicle_id.fillna(""), trips.fixes, strict=True)) == [
        ("", 12),
        ("a", 12),
        ("b", 12),
    ]


@pytest.mark.parametrize("stop_s", [0, 120])
def test_a_slow_drive_out_and_back_is_not_standing(stop_s):
    x = np.r_[[0] * stop_s, np.arange(40), np.arange(40, 0, -1), [0] * stop_s]
    trips = trajlib.recover(fixes(np.c_[x, 0 * x], 1)).trips
    assert trips.length_m.item() == pytest.approx(80, abs=8)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_the_median_of_a_stand_is_numpys(numbers):
    values = np.array(numbers, float)
    assert _compute_median(values, np.empty(len(values))) == np.median(values)
