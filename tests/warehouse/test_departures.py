import datetime

import pytest

from trajlib.warehouse.checks.departures import departures, losing_to_hmm

MONDAY = datetime.date(2025, 6, 2)
USUAL = {"model": "hmm", "trips": 5000, "holdout_fixes": 3000, "holdout_error_m": 60.0}
USUAL |= {"mean_snap_m": 5.0, "median_interval_s": 60.0, "vehicles": 400, "matched_share": 0.97}


def night(number, **changes):
    """Each night is a little different, and a weekend has half of the fleet."""
    date = MONDAY + datetime.timedelta(days=number)
    wobble = 1 + 0.01 * (number * 7 % 5 - 2)
    row = USUAL | {name: USUAL[name] * wobble for name in ("holdout_error_m", "mean_snap_m")}
    vehicles = USUAL["vehicles"] * wobble / (2 if date.weekday() >= 5 else 1)
    return row | {"date": date, "vehicles": round(vehicles)} | changes


def warnings(number, **changes):
    earlier = {row["date"]: row for row in map(night, range(number))}
    return departures(night(number, **changes), earlier)


def test_no_usual_night_warns_from_the_first_on():
    assert [warning for number in range(36) for warning in warnings(number)] == []


@pytest.mark.parametrize("number", [3, 7, 16])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"holdout_error_m": 90}, "holdout's error is 90 m"),
        ({"mean_snap_m": 9}, "snap distance is 9.0 m"),
        ({"median_interval_s": 120}, "fix interval is 120 s"),
        ({"vehicles": 270}, "number of vehicles is 270"),
        ({"matched_share": 0.8}, "matched share is 80%"),
    ],
)
def test_a_departure_is_named(number, change, named):
    (warning,) = warnings(number, **change)
    assert named in warning


def test_a_weekend_is_judged_by_other_weekends():
    assert "number of vehicles is 100" in warnings(19, vehicles=100)[0]


def test_another_models_error_is_not_compared():
    assert warnings(9, model="linear", holdout_error_m=90) == []


def test_a_model_that_loses_to_hmm_says_what_to_do():
    assert losing_to_hmm(night(0, holdout_vs_hmm=0.8), "routetiming@3") == []
    (warning,) = losing_to_hmm(night(0, holdout_vs_hmm=1.2), "routetiming@3")
    assert "routetiming@3" in warning
    assert "trajlib rollback" in warning
