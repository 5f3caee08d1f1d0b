"""The seven promises, on real Spark and Delta."""

import datetime

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import trajlib
from tests.promises import assert_sound
from tests.spark.job import DATA_TABLES, Job, drive
from trajlib.simulate import city
from trajlib.simulate.receiver import dirty_csv, observe

DAYS = [datetime.date(2025, 6, day) for day in (1, 2, 3)]
EAST = [(x, 0) for x in range(-1500, 1500, 500)]
ODD_TRIPS = [
    drive("2025-06-01 23:57", EAST, trip_id="over-midnight"),
    drive("2025-06-02 00:01:10", [(0, 1e7)], trip_id="over-midnight"),
    drive("2025-06-01 09:00", EAST, trip_id="reused"),
    drive("2025-06-01 09:00", EAST[::-1], trip_id="reused", vehicle_id="another"),
    drive("2025-06-03 09:00", EAST, trip_id="reused"),
    drive("2025-06-03 10:00", EAST[:4], [0, 1800, 3601, 3661], trip_id="silent"),
    drive("2025-06-03 11:00", EAST[:1], trip_id="lone"),
    drive("2025-06-03 12:00", [(0, 0)] * 50, trip_id="standing"),
    drive("2025-06-03 13:00", [(9e5, 9e5), (9e5, 9.01e5)], trip_id="abroad"),
    drive("2025-06-03 14:00", EAST, trip_id="'); DROP TABLE trips; --\\ ü"),
]
UNDATED = ["t,v,yesterday,-30,40", "t,v,yesterday,-30,40", "t,v,,-30,40", "just some words"]


@pytest.fixture(scope="module")
def week(spark, tmp_path_factory, city_file, truth):
    """Three dirty days in one file, run as a range."""
    job = Job(tmp_path_factory.mktemp("week"), roads={"path": str(city_file)})
    fixes = observe(truth, every_s=45)
    excursion = fixes[fixes.trip_id == fixes.trip_id.value_counts().index[0]].assign(
        trip_id="excursion"
    )
    excursion.iloc[3:, excursion.columns.get_loc("time")] += pd.Timedelta(minutes=20)
    away = drive(
        "2025-06-02", [(4000, 0)], trip_id="excursion", vehicle_id=excursion.vehicle_id.iloc[0]
    )
    away["time"] = excursion.time.iloc[2] + pd.Timedelta(minutes=10)
    odd = pd.concat(
        [rows.assign(time=rows.time.dt.tz_convert("UTC")) for rows in (*ODD_TRIPS, excursion, away)]
    )
    text = dirty_csv(fixes, dirty_share=0.06) + odd.to_csv(index=False, header=False)
    job.lines = len(job.write(text + "\n".join(UNDATED)).read_text().splitlines()) - 1
    assert job.run(DAYS[0], until=DAYS[-1]) == 0
    return job


def test_1_every_fix_is_a_point_or_a_reject_once(week):
    points, rejects, runs = (week.read(table) for table in ("points", "rejects", "runs"))
    assert points.observed.sum() + len(rejects) == week.lines == runs.fixes_read.sum()
    assert (runs.fixes_used.sum(), runs.fixes_rejected.sum()) == (
        points.observed.sum(),
        len(rejects),
    )
    assert (runs.points.sum(), runs.trips.sum()) == (len(points), len(week.read("trips")))
    assert set(rejects.reason) == {
        *("malformed_row", "unreadable_time", "unreadable_position", "impossible_position"),
        *("duplicate", "clashing_time", "jump"),
    }
    assert set(rejects.source_file) == {str(week.folder / "feed/fixes.csv")}
    assert rejects[rejects.trip_id == "over-midnight"].date.tolist() == [DAYS[0]]
    assert rejects.raw_time.eq("yesterday").sum() == 2
    assert "just some words" in set(rejects[rejects.date.isna()].raw_rest)


def test_2_dates_one_by_one_and_other_partitions_give_the_same_tables(week):
    for date, partitions in zip([DAYS[2], DAYS[0], DAYS[1], DAYS[0]], [1, 5, 3, 2], strict=True):
        assert week.run(date, "warehouse=one-by-one", f"partitions={partitions}") == 0
    assert week.contents("one-by-one") == week.contents()
    points = week.read("points")
    assert set(points[points.trip_id == "over-midnight"].date) == {DAYS[0]}


def test_2_a_feed_filed_by_date_loses_no_late_early_or_misfiled_fix(job):
    job.settings["feed"]["path"] = "feed/{date:%Y/%m/%d}"
    night = drive("2025-06-01 23:57", EAST)
    folders = {
        "01": [night[:3], drive("2025-06-02 08:00", EAST, trip_id="early")],
        "02": [
            night[3:5],
            drive("2025-06-01 08:00", EAST, trip_id="late"),
            drive("1999-01-01", EAST[:1]),
        ],
        "03": [night[5:], drive("2025-06-03 08:00", EAST)],
    }
    for folder, parts in folders.items():
        job.write(pd.concat(parts), f"feed/2025/06/{folder}/a.csv")
    job.write("not for these dates", "feed/2025/05/30/a.csv")
    assert [job.run(date) for date in DAYS] == [0, 0, 0]
    trips = job.read("trips").sort_values("start_time")
    assert trips.date.tolist() == [DAYS[0], DAYS[0], DAYS[1], DAYS[2]]
    assert trips.fixes.tolist() == [6, 6, 6, 6]
    assert job.read("rejects").reason.tolist() == ["misfiled_time"]


def test_3_a_rerun_replaces_its_date_and_city_only_and_a_broken_feed_nothing(job, capsys):
    first, second = (drive(f"{date} 09:00", EAST) for date in DAYS[:2])
    job.write(pd.concat([first, first[:1], second]))
    assert job.run(DAYS[0], until=DAYS[1]) == job.run(DAYS[0], "city=elsewhere") == 0
    job.write(pd.concat([first[:4], second[:2]]))
    assert job.run(DAYS[0], "--force") == 0
    assert job.read("trips").set_index(["city", "date"]).fixes.to_dict() == {
        ("o'sim", DAYS[0]): 4,
        ("o'sim", DAYS[1]): 6,
        ("elsewhere", DAYS[0]): 6,
    }
    assert job.read("rejects").city.tolist() == ["elsewhere"]

    versions = [job.delta(table).version() for table in DATA_TABLES]
    broken = {
        "no file with any rows": "",
        "is empty": first[:0],
        "No trip in": second,
        "has no column lat": first.rename(columns={"lat": "y"}),
        "unreadable_time, such as '01/06/2025": first.assign(
            time=first.time.dt.strftime("%d/%m/%Y %H:%M")
        ),
        "impossible_position": first.assign(lon=first.lon.where(first.index == 0, 520_000)),
    }
    for cause, content in broken.items():
        job.write(content)
        assert job.run(DAYS[0]) == 1
        assert cause in capsys.readouterr().err
    assert [job.delta(table).version() for table in DATA_TABLES] == versions
    assert job.read("runs").dropna(subset="error").status.tolist() == ["failed"] * len(broken)


def test_3_an_empty_date_in_a_range_fails_alone(job):
    job.write(drive(f"{DAYS[1]} 09:00", EAST))
    assert job.run(DAYS[0], until=DAYS[1]) == 1
    assert job.read("runs").set_index("date").status.to_dict() == {
        DAYS[0]: "failed",
        DAYS[1]: "succeeded",
    }
    assert job.read("trips").date.tolist() == [DAYS[1]]


def test_4_odd_trips_do_not_fail_the_job_and_only_their_odd_stretch_is_off_the_map(week):
    trips = week.read("trips").set_index("trip_id")
    assert {trip.trip_id[0] for trip in ODD_TRIPS} <= set(trips.index)
    assert trips.status[["abroad", "excursion"]].tolist() == ["off_road", "partial"]
    points = week.read("points").query("trip_id == 'excursion'").sort_values("time")
    on_road = points.edge_id.notna()
    assert on_road[on_road != on_road.shift()].tolist() == [True, False, True]
    assert on_road[points.observed].sum() == points.observed.sum() - 1


def test_5_routes_connect_and_nothing_runs_backwards(week, edges):
    assert_sound(*(week.read(table) for table in ("points", "traversals", "trips")), edges)
    assert week.read("traversals").query("trip_id == 'excursion'").piece.max() == 1


def test_6_named_trips_are_whole_and_reused_ids_are_other_trips(week):
    assert week.read("trips").query("trip_id == 'reused'").fixes.tolist() == [6, 6, 6]
    assert week.read("trips").query("trip_id == 'standing'").fixes.tolist() == [50]
    inferred = week.read("points").query("trip_id == 'silent' and not observed")
    assert inferred.gap_s.value_counts().to_dict() == {1800: 119, 60: 4}


def test_6_unnamed_trips_end_at_gaps_stays_and_changes_of_occupied(job):
    columns = {
        "vehicle": "vehicle_id",
        "occupied": "meter",
        "time": "time",
        "lon": "lon",
        "lat": "lat",
    }
    job.settings["feed"]["columns"] = columns
    places = EAST[:3] + [EAST[2]] * 12 + EAST[3:] + EAST[::-1]
    minutes = [*range(18), *range(28, 34)]
    fixes = drive("2025-06-01 09:00", places, [60 * minute for minute in minutes])
    job.write(fixes.assign(meter=["no"] * 21 + ["YES"] * 3))
    assert job.run(DAYS[0]) == 0
    trips = job.read("trips").sort_values("start_time")
    assert trips.fixes.tolist() == [3, 4, 3, 3]
    assert trips.occupied.tolist() == [False, False, False, True]
    first_fixes = job.read("points").groupby("trip_id").time.min()
    assert first_fixes.index.tolist() == [f"v-{time.value // 10**6}" for time in first_fixes]
    assert trips.end_reason.tolist() == ["stay", "silence", "pick_up", "silence"]
    assert sorted(job.read("stays").duration_s) == [12 * 60, 13 * 60]
    assert job.read("rejects").reason.tolist() == ["parked"] * 11


def test_7_edge_ids_outlive_a_map_update(job):
    def write_map(count):
        corners = np.column_stack(
            city.to_degrees(np.array([-2000, 0, 2000, 2000]), np.array([0, 0, 0, 900]))
        )
        lines = shapely.linestrings([corners[i : i + 2] for i in range(count)])
        columns = {"edge_id": [2**60 + 1, 7, 8][:count], "oneway": [True, False, False][:count]}
        gpd.GeoDataFrame(columns, geometry=lines, crs=4326)[::-1].to_file(job.folder / "roads.gpkg")

    job.write(pd.concat(drive(f"{date} 09:00", EAST) for date in DAYS))
    for date, count in zip(DAYS, (2, 3, 3), strict=True):
        write_map(count)
        assert job.run(date, "roads.path=roads.gpkg") == 0
    edges, traversals = job.read("edges"), job.read("traversals")
    old, new = sorted((set(ids) for _, ids in edges.groupby("network_id").edge_id), key=len)
    assert old < new
    assert sorted(edges.query("not wrong_way").source_edge_id) == [
        7,
        7,
        7,
        7,
        8,
        8,
        2**60 + 1,
        2**60 + 1,
    ]
    assert (
        sorted(traversals.merge(edges, on=["network_id", "edge_id"]).edge_id)
        == [7] * 3 + [2**60 + 1] * 3
    )
    assert set(job.read("points").edge_id) == {7, 2**60 + 1}


def test_a_night_scores_itself_alike_on_any_partitions(week):
    assert week.run(DAYS[1], "warehouse=scored", "partitions=3") == 0
    columns = ["vehicles", "median_interval_s", *week.read("runs").filter(like="holdout")]
    found, expected = (
        week.read("runs", name).set_index("date").loc[DAYS[1], columns]
        for name in ("scored", "warehouse")
    )
    assert found.dropna().to_dict() == expected.dropna().to_dict()
    assert found.median_interval_s == 45
    assert found.holdout_vs_linear < 0.8
    assert found.holdout_within_radius90 == pytest.approx(0.9, abs=0.05)


def test_the_job_and_the_python_api_agree(week, roads):
    fixes = pd.read_csv(week.folder / "feed/fixes.csv")
    result = trajlib.recover(fixes.dropna(subset="lat"), roads, timezone=city.TIMEZONE)
    for table in ("stays", "vehicle_days", "edge_speeds"):
        sums = getattr(result, table).select_dtypes(float).sum()
        assert week.read(table)[sums.index].sum().to_dict() == pytest.approx(sums.to_dict())
    expected = result.points
    key, values = ["trip_id", "vehicle_id", "time"], ["lon", "lat", "speed_mps", "radius90_m"]
    found, expected = (rows.sort_values(key) for rows in (week.read("points"), expected))
    np.testing.assert_allclose(found[values], expected[values])


@pytest.mark.parametrize("table", [*DATA_TABLES, "edges", "runs"])
def test_other_engines_read_the_tables(week, table):
    delta = week.delta(table)
    assert (delta.protocol().min_reader_version, delta.protocol().min_writer_version) == (1, 2)
    assert delta.metadata().partition_columns == (["city", "date"] if table in DATA_TABLES else [])
    assert next(iter(delta.history(1)))["userMetadata"] == week.read("runs").run_id[0]
    assert duckdb.from_arrow(delta.to_pyarrow_dataset()).count("*").fetchall()[0][0] == len(
        week.read(table)
    )
    assert len(week.read(table)) > 0 or table == "map_issues"
    for name, values in week.read(table).select_dtypes(float).items():
        nulls = delta.to_pyarrow_dataset().to_table(columns=[name])[name].null_count
        assert values.isna().sum() == nulls, f"{name} holds NaN where it should hold null"


def test_3_each_date_is_judged_by_its_own_folder(job, capsys):
    job.settings["feed"]["path"] = "feed/{date}"
    days = {date: drive(f"{date} 09:00", EAST) for date in DAYS}
    spill = drive(f"{DAYS[1]} 00:30", EAST[:2], trip_id="spill")
    job.write(pd.concat([days[DAYS[0]], spill]), f"feed/{DAYS[0]}/a.csv")
    middle = job.write(days[DAYS[1]].to_csv(index=False) + "junk\n", f"feed/{DAYS[1]}/a.csv")
    (job.folder / f"feed/{DAYS[2]}").mkdir()
    days[DAYS[2]].to_parquet(job.folder / f"feed/{DAYS[2]}/a.parquet")
    assert job.run(DAYS[0], until=DAYS[2]) == 0
    assert job.read("runs").sort_values("date").fixes_undated.tolist() == [0, 1, 0]
    before = job.contents()

    broken = {"unreadable_time": days[DAYS[1]].assign(time="?"), "no header": "<html>", "empty": ""}
    for cause, content in broken.items():
        job.write(content, middle)
        assert job.run(DAYS[0], until=DAYS[2]) == 1
        (failure,) = (
            line for line in capsys.readouterr().err.splitlines() if "not written" in line
        )
        assert str(DAYS[1]) in failure
        assert cause in failure
    assert job.contents() == before

    job.write(days[DAYS[1]], middle)
    assert job.run(DAYS[1]) == 0
    assert job.read("rejects").empty
