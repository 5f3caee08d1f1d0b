"""Speeds, headings and accuracies help when they are right, and do no harm when they are not."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trajlib
from tests.drawing import fixes, metres
from tests.models.learning import errors_m
from tests.promises import assert_sound
from trajlib.feeds.readings import parse_readings
from trajlib.simulate.receiver import observe

PLAIN = ["trip_id", "vehicle_id", "time", "lon", "lat"]
FAULTS = {
    "km/h": lambda seen: seen.assign(speed_mps=seen.speed_mps * 3.6),
    "knots": lambda seen: seen.assign(speed_mps=seen.speed_mps * 1.944),
    "stuck speed": lambda seen: seen.assign(speed_mps=seen.speed_mps.mean()),
    "stray speeds": lambda seen: seen.assign(
        speed_mps=np.random.default_rng(0).permutation(seen.speed_mps)
    ),
    "stuck at 0": lambda seen: seen.assign(heading_deg=0.0),
    "unknown": lambda seen: seen.assign(heading_deg=-1.0),
    "radians": lambda seen: seen.assign(heading_deg=np.radians(seen.heading_deg.clip(0))),
    "backwards": lambda seen: seen.assign(heading_deg=(seen.heading_deg + 180) % 360),
    "centimetres": lambda seen: seen.assign(accuracy_m=seen.accuracy_m * 100),
}


@pytest.fixture(scope="module")
def seen(truth):
    return observe(truth, every_s=30, with_readings=True)


@pytest.fixture(params=["no map", "map"])
def error_m(request, roads, truth):
    network = roads if request.param == "map" else None
    return lambda seen: errors_m(truth, trajlib.recover(seen, network, step_s=5).points).mean()


def test_sound_readings_lower_the_error(seen, error_m, caplog):
    assert error_m(seen) < 0.85 * error_m(seen[PLAIN])
    assert "set aside" not in caplog.text


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_readings_are_no_worse_than_none(seen, error_m, fault, caplog):
    faulty = FAULTS[fault](seen)
    spoilt = [name for name in seen if not seen[name].equals(faulty[name])]
    # One short trip in five cannot tell stray speeds from its own.
    most = 1.2 if fault == "stray speeds" else 1.03
    assert error_m(faulty[PLAIN + spoilt]) < most * error_m(seen[PLAIN])
    assert ("set aside" in caplog.text) == (fault != "unknown")


def test_spline_follows_a_bend_that_straight_lines_cut():
    turned = np.radians([0, 60, 120, 180])
    arc = fixes(200 * np.c_[np.sin(turned), 1 - np.cos(turned)], 20)
    arc = arc.assign(speed_mps=200 * turned[1] / 20, heading_deg=(90 - np.degrees(turned)) % 360)
    result = trajlib.recover(arc, step_s=2)
    assert result.trips.model.tolist() == ["spline"]
    assert np.abs(np.hypot(*(metres(result.points) - (0, 200)).T) - 200).max() < 3
    assert result.points.heading_deg[15] % 360 == pytest.approx(0, abs=4) or (
        result.points.heading_deg[15] == pytest.approx(360, abs=4)
    )


@pytest.mark.parametrize(
    ("unit", "value"), [("m/s", 10), ("km/h", 36), ("mph", 22.369), ("knots", 19.438)]
)
def test_units_and_codes_for_unknown(unit, value):
    rows = pa.table({"speed": [value, -1.0, 999.0], "heading": [np.pi, -1.0, -np.pi / 2]})
    read = parse_readings(rows, unit, "radians")
    np.testing.assert_allclose(read["speed_mps"], [10, np.nan, np.nan], rtol=1e-4)
    np.testing.assert_allclose(read["heading_deg"], [180, np.nan, 270], rtol=1e-4)


reading = st.sampled_from([np.nan, np.inf, -1.0, 0.0, 0.4, 9.0, 14.0, 45.0, 270.0, 360.0, 1e9])


@given(st.lists(st.tuples(reading, reading, reading), min_size=6, max_size=6), st.booleans())
def test_any_readings_give_a_sound_result(seen, roads, edges, readings, has_map):
    trip = seen[:6].copy()
    trip[["speed_mps", "heading_deg", "accuracy_m"]] = readings
    result = trajlib.recover(trip, roads if has_map else None, step_s=7)
    assert set(result.rejects.reason) <= {"inaccurate"}
    assert (result.rejects.accuracy_m > 100).all()
    assert result.points.observed.sum() + len(result.rejects) == 6
    assert_sound(result.points, result.traversals, result.trips, edges)
