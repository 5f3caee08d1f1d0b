import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from tests.drawing import NOON, fixes, metres
from trajlib.cleaning.splitting import MARGIN_AFTER_US, MARGIN_BEFORE_US


def clean(rows, **options):
    return trajlib.recover(rows, step_s=None, **options)


def eastwards(count, start_m=0):
    return [(start_m + 400 * i, 0) for i in range(count)]


@pytest.mark.parametrize("jumped", [[0], [5], [11], [0, 1], [4, 5, 6, 7], [3, 7]])
def test_jumps_are_rejected_wherever_they_are(jumped):
    places = [(x, 50_000 * (i in jumped)) for i, (x, _) in enumerate(eastwards(12))]
    rejects = clean(fixes(places, 60)).rejects
    assert rejects.index.tolist() == jumped
    assert set(rejects.reason) == {"jump"}


def test_a_jump_just_after_a_fix_is_blamed_and_not_that_fix():
    rows = fixes([(0, 0), (400, 0), (400, 3000), (1200, 0), (1600, 0)], [0, 60, 61, 180, 240])
    assert clean(rows).rejects.index.tolist() == [2]


def test_bad_values_get_their_own_reasons():
    rows = fixes(eastwards(8), 60).astype({"lon": object})
    rows.loc[1, "lon"], rows.loc[2, "lat"], rows.loc[3, ["lon", "lat"]] = "n/a", 91, 0
    rows.loc[4, "time"], rows.loc[5, "trip_id"], rows.loc[6, "lon"] = pd.NaT, None, np.inf
    assert clean(rows).rejects.reason.tolist() == [
        *("unreadable_position", "impossible_position", "impossible_position"),
        *("unreadable_time", "missing_id", "impossible_position"),
    ]


@pytest.mark.parametrize(("gap_s", "trips"), [(599, 1), (600, 2)])
def test_an_unnamed_trip_ends_at_a_gap(gap_s, trips):
    rows = fixes(eastwards(4), [0, 60, 60 + gap_s, 120 + gap_s], vehicle_id="v")
    assert len(clean(rows).trips) == trips
    assert len(clean(rows, cleaning={"trip_gap_s": 900}).trips) == 1


@pytest.mark.parametrize(("minutes", "fixes_per_trip"), [(9, [14]), (10, [3, 3]), (45, [3, 3])])
def test_an_unnamed_trip_ends_at_a_stay(minutes, fixes_per_trip):
    stay = np.array([800, 0]) + np.random.default_rng(0).uniform(-15, 15, (minutes + 1, 2))
    stay[4] = (870, 0)
    result = clean(fixes([*eastwards(2), *stay, *eastwards(2, 1200)], 60, vehicle_id="v"))
    assert result.trips.fixes.tolist() == fixes_per_trip
    assert set(result.rejects.reason) <= {"parked"}


def test_an_unnamed_trip_ends_when_occupied_changes_and_is_named_by_its_start():
    rows = fixes(eastwards(7), 60, vehicle_id="v").assign(occupied=[0, 0, 1, None, 1, 0, 0])
    trips = clean(rows).trips
    assert trips.occupied.tolist() == [False, True, False]
    assert trips.trip_id[1] == f"v-{NOON.value // 10**6 + 120_000}"


def test_a_named_trip_is_kept_whole_but_a_reused_id_is_another_trip():
    hours = np.array([0, 0.1, 8, 11.9, 12.5, 24, 24.1])
    rows = [fixes(eastwards(7), hours * 3600, trip_id="1", vehicle_id="a")]
    rows.append(fixes(eastwards(2), 60, trip_id="1", vehicle_id="b"))
    assert clean(pd.concat(rows)).trips.fixes.tolist() == [5, 2, 2]


moves = st.tuples(
    st.sampled_from([0, 20, 290, 590, 700, 7000, 12_000]),
    st.sampled_from([0, 10, 45, 400, 90_000]),
    st.integers(1, 60),
)


@given(st.lists(moves, min_size=1, max_size=25), st.booleans(), st.integers(0, 99))
def test_a_day_with_its_margins_gives_what_all_days_together_do(walk, is_named, seed):
    wait_s, hop_m, _ = np.repeat(np.array(walk), [move[2] for move in walk], axis=0).T
    x = np.where(hop_m > 1000, hop_m * (np.arange(len(hop_m)) % 2), np.cumsum(hop_m % 1000) % 9000)
    ids = {"trip_id": "t"} if is_named else {"vehicle_id": "v"}
    rows = fixes(np.c_[x, 0 * x], np.cumsum(wait_s), **ids).sample(frac=1, random_state=seed)
    whole = clean(rows)
    assert len(whole.points) + len(whole.rejects) == len(rows)
    assert (np.abs(metres(whole.points)[:, 1]) < 1).all()
    for date, expected in whole.points.groupby("date"):
        start = date.tz_localize("UTC") - datetime.timedelta(microseconds=MARGIN_BEFORE_US)
        end = date.tz_localize("UTC") + datetime.timedelta(1, microseconds=MARGIN_AFTER_US)
        found = clean(rows[rows.time.between(start, end)].sort_index()).points
        pd.testing.assert_frame_equal(
            found[found.date == date].reset_index(drop=True), expected.reset_index(drop=True)
        )


def test_an_id_is_reused_on_the_day_that_its_last_trip_ran_into():
    hours = np.array([11.9, 12.1, 21, 21.1])
    assert clean(fixes(eastwards(4), hours * 3600)).trips.fixes.tolist() == [2, 2]


def test_a_jump_is_one_after_a_long_silence_too():
    assert clean(fixes([*eastwards(3), (5e6, 0)], [0, 60, 120, 2400])).rejects.index.tolist() == [3]


def test_ids_are_compared_as_text():
    result = clean(fixes(eastwards(3), 60).assign(trip_id=[1, "1", ""]))
    assert (result.trips.fixes.tolist(), result.rejects.reason.tolist()) == ([2], ["missing_id"])
