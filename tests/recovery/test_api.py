import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import trajlib
from tests.drawing import NOON, Drawing, fixes, metres
from trajlib.core import geo, tables
from trajlib.simulate.receiver import observe


def seconds(points):
    return (points.time - NOON).dt.total_seconds().tolist()


def test_linear_is_straight_lines_at_constant_speed():
    points = trajlib.recover(fixes([(0, 0), (400, 0), (400, 100)], [0, 40, 50]), step_s=15).points
    assert seconds(points) == [0, 15, 30, 40, 45, 50]
    assert points.observed.tolist() == [True, False, False, True, False, True]
    assert points.gap_s.tolist() == [0, 40, 40, 0, 10, 0]
    assert np.allclose(
        metres(points), [(0, 0), (150, 0), (300, 0), (400, 0), (400, 50), (400, 100)], atol=0.01
    )
    assert np.allclose(points.speed_mps, 10)
    assert points.raw_lon.notna().equals(points.observed)
    assert points.edge_id.isna().all()


def test_hmm_follows_the_corner_and_spends_longer_on_the_slow_road():
    text = "A                   B" + "\n" * 20 + "                    C"
    corner = Drawing(text, "AB", "BC", highway=["trunk", "living_street"])
    result = trajlib.recover(fixes([(0, 0), (500, -500)], 120), corner.roads, step_s=10)
    x, y = metres(result.points).T
    assert (np.isclose(y, 0, atol=0.1) | np.isclose(x, 500, atol=0.1)).all()
    on_fast_s, on_slow_s = (result.traversals.exit_time - result.traversals.enter_time).dt.seconds
    assert on_slow_s > 3 * on_fast_s


@pytest.mark.parametrize(("gap_s", "inferred"), [(1800, 29), (1801, 0)])
def test_gaps_are_recovered_up_to_half_an_hour(gap_s, inferred):
    road = Drawing("A" + " " * 40 + "B", "AB")
    result = trajlib.recover(fixes([(10, 0), (900, 0)], gap_s), road.roads, step_s=60)
    assert (~result.points.observed).sum() == inferred
    assert road.route(result) == ("AB" if inferred else "AB | AB")
    assert result.points.speed_mps.notna().all() == bool(inferred)


def test_positions_at_the_users_own_times():
    rows = pd.concat(fixes([(0, 0), (600, 0)], 60, trip_id=trip) for trip in (1, 2))
    wanted = NOON + pd.to_timedelta([70, 20, -5, 20, 0, 2.5], unit="s")
    assert seconds(trajlib.recover(rows, at=wanted).points) == [0, 2.5, 20, 60] * 2
    points = trajlib.recover(
        rows, at=pd.DataFrame({"trip_id": [2, 2, 2, 2, 9, 2], "time": wanted})
    ).points
    assert seconds(points) == [0, 60, 0, 2.5, 20, 60]
    assert metres(points)[4, 0] == pytest.approx(200, abs=0.01)


def test_hmm_beats_linear_and_its_radius_is_about_right(roads, truth):
    def errors(model):
        points = trajlib.recover(observe(truth, every_s=90), roads, model=model).points
        points = points[~points.observed].merge(truth, on=["trip_id", "time"])
        ends = (np.array(points[name]) for name in ("lon_x", "lat_x", "lon_y", "lat_y"))
        return geo.distances_m(*ends), points.radius90_m

    (hmm_m, radius_m), (linear_m, _) = errors("hmm"), errors("linear")
    assert hmm_m.mean() < 0.6 * linear_m.mean()
    assert 0.85 < (hmm_m <= radius_m).mean() < 1


@pytest.mark.parametrize("count", [0, 2])
def test_frames_have_the_tables_columns(count):
    road = Drawing("A        B", "AB")
    result = trajlib.recover(fixes([(10, 0), (200, 0)], 30)[:count], road.roads)
    only_in_job = {"city", "run_id", "start_zone", "end_zone"}
    for name in ("points", "traversals", "trips"):
        schema = getattr(tables, name.upper())
        assert list(getattr(result, name)) == [n for n in schema.names if n not in only_in_job]
    assert len(result.points) == count * 3 // 2
    assert (result.points.edge_id.dtype, result.traversals.edge_id.dtype) == ("Int64", "int64")


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time.dt.tz_convert("Asia/Tokyo"),
        lambda time: time.dt.tz_convert("Europe/Lisbon").dt.tz_localize(None),
        lambda time: time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda time: time.dt.tz_convert("Europe/Lisbon").dt.strftime("%Y-%m-%d %H:%M:%S"),
        lambda time: time.dt.strftime("%Y%m%dT%H%M%SZ"),
        lambda time: time.dt.as_unit("s"),
        lambda time: time.dt.as_unit("ns"),
        lambda time: time.dt.as_unit("ms").astype("int64"),
        lambda time: time.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
        lambda time: time.dt.tz_convert("Europe/Lisbon").dt.strftime("%Y/%m/%d %H:%M:%S %Z"),
        lambda time: time.dt.strftime("%Y-%m-%dT%H:%M:%SZ").astype("category"),
        lambda time: time.astype(object),
        lambda time: time.astype("timestamp[ms, tz=UTC][pyarrow]"),
    ],
)
def test_times_in_any_form(spell):
    rows = fixes([(0, 0), (600, 0)], 30)
    result = trajlib.recover(rows.assign(time=spell(rows.time)), timezone="Europe/Lisbon")
    assert seconds(result.points) == [0, 15, 30]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"time": pd.Timestamp("2024-01-01")}, {}, "no zone"),
        ({"time": 17}, {}, "epoch numbers"),
        ({"trip_id": "1.37E+18"}, {}, "lost digits"),
        ({"trip_id": 2.0**53}, {}, "lost digits"),
        ({}, {"time_format": "%d"}, "not a pattern"),
        ({"time": "01/02/2024 10:00"}, {}, "ISO 8601"),
        ({}, {"model": "hmm"}, "needs roads"),
        ({}, {"model": "best"}, "no model called"),
        ({"time": "2014-06"}, {}, "ISO 8601"),
        ({}, {"step_s": "15"}, "step_s"),
        ({}, {"step_s": 0}, "step_s"),
        ({}, {"roads": "porto.pbf"}, "read_roads"),
        ({}, {"timezone": "Lisbon"}, "not a time zone"),
        ({}, {"cleaning": {"stay": 5}}, "did you mean stay_s"),
    ],
)
def test_mistakes_get_a_clear_error(change, options, message):
    with pytest.raises(trajlib.ConfigError, match=message):
        trajlib.recover(fixes([(0, 0), (600, 0)]).assign(**change), **options)


def test_the_api_loads_neither_spark_nor_torch():
    check = "import sys, trajlib; trajlib.match; print({'pyspark', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
