"""The job, Python on pandas, Python on Spark and `init` all read the same rows in the same way."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trajlib
from tests.spark.job import Job, drive
from trajlib.cli import main
from trajlib.feeds.time_patterns import read_times
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib.spark.feed import opening as feed
from trajlib.spark.session.gpus import Placement
from trajlib.spark.stages import udfs
from trajlib.spark.stages.shipping import BroadcastModel

ZONE = "Asia/Almaty"  # Its offset changed in 2024, so an older table of zones is an hour out.
SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%dT%H:%M:%SZ", "%Y/%-m/%-d %H:%M:%S", "%Y%m%dT%H%M%SZ"),
    *("%Y-%m-%d %H:%M:%S,5", "%Y-%m-%d %H:%M+0530", "%Y-%m-%d %H:%M:%S Europe/Lisbon"),
    *("%Y-%m-%d %I:%M:%S %p", "%d/%m/%Y %H:%M", "%Y-%m-%d", "", "seconds", "milliseconds"),
]
IDS = ["1", "01", "1.0", "1.37E+18", "NULL", "", " a ", "a", str(2**63 + 1), "é\ufffd"]
fixes = st.tuples(st.sampled_from(IDS), st.sampled_from(IDS), st.sampled_from(SPELLINGS))


def spelt(time, spelling):
    per_s = {"seconds": 1, "milliseconds": 1000}.get(spelling)
    return str(int(time.timestamp()) * per_s) if per_s else time.strftime(spelling)


def rows_of(frame, *columns):
    return sorted(frame[list(columns)].astype(object).fillna("").to_numpy().tolist())


@settings(max_examples=4, suppress_health_check=list(HealthCheck))
@given(st.lists(fixes, min_size=150, max_size=150))
def test_every_interface_gives_the_same_rows(spark, tmp_path_factory, rows):
    rows = [("ok", "v", SPELLINGS[0]), *rows]
    times = pd.date_range("2025-06-02 08:00", periods=len(rows), freq="61s", tz="UTC")
    texts = pd.DataFrame(rows, columns=["trip_id", "vehicle_id", "time"])
    texts["time"] = list(map(spelt, times, texts.time, strict=True))
    texts = texts.assign(lon=76.9 + np.arange(len(rows)) / 1000, lat=43.2)
    job = Job(tmp_path_factory.mktemp("rule"), timezone=ZONE)
    job.write(texts)
    assert job.run("2025-06-02", "--force", "partitions=3") == 0
    in_pandas = trajlib.recover(texts, timezone=ZONE)
    in_spark = trajlib.recover(spark.createDataFrame(texts), timezone=ZONE)

    point = ("trip_id", "vehicle_id", "time", "lon", "observed")
    spark_points = in_spark.points.toArrow().to_pandas()
    assert rows_of(job.read("points"), *point) == rows_of(in_pandas.points, *point)
    assert rows_of(spark_points, *point) == rows_of(in_pandas.points, *point)
    assert sorted(job.read("rejects").reason) == sorted(in_pandas.rejects.reason)
    is_unreadable = in_pandas.rejects.reason == "unreadable_time"
    by_init = read_times(texts.time, "auto")
    assert by_init.index[by_init.isna()].tolist() == in_pandas.rejects.index[is_unreadable].tolist()


def test_a_spark_frame_gives_what_pandas_gets(spark, roads, truth, monkeypatch):
    monkeypatch.setattr("trajlib.spark.feed.raw_rows.BYTES_FOR_ONE_TASK", 0)
    given = observe(truth, every_s=60).assign(occupied=True, booking=2**62 + 1)
    given = pd.concat([given, given[:3]], ignore_index=True)
    expected = trajlib.recover(given, roads, timezone=city.TIMEZONE)
    found = trajlib.recover(spark.createDataFrame(given), roads, timezone=city.TIMEZONE)
    for table, key in (
        ("points", ["trip_id", "time"]),
        ("traversals", ["trip_id", "seq"]),
        ("trips", ["trip_id"]),
        ("edge_speeds", ["date", "edge_id", "hour_start"]),
        ("rejects", ["time"]),
    ):
        ours = getattr(found, table).toArrow().to_pandas(date_as_object=False)
        ours, theirs = (
            rows.sort_values(key, ignore_index=True) for rows in (ours, getattr(expected, table))
        )
        assert len(theirs) > 0
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_exact=True)
    assert trajlib.match(spark.createDataFrame(given), roads).points.count() == len(given) - 3
    with pytest.raises(trajlib.ConfigError, match="no zone"):
        trajlib.recover(spark.createDataFrame(given.assign(time="2025-06-02 08:00:00")))


def test_ids_strings_nulls_and_times_survive_the_pandas_udf(spark):
    instant = datetime.datetime(2025, 10, 26, 0, 30, 0, 999_999)
    extremes = [datetime.datetime.min, datetime.datetime.max, None]
    rows = pa.table(
        {
            "id": [2**63 - 1, 2**53 + 1, -7],
            "text": ["é\0", "NaN", None],
            "nothing": pa.nulls(3, pa.string()),
            "instant": pa.array([instant, None, instant], pa.timestamp("us", "UTC")),
            "clock": pa.array([instant, instant, None], pa.timestamp("us")),
            "extreme_instant": pa.array(extremes, pa.timestamp("us", "UTC")),
            "extreme_clock": pa.array(extremes, pa.timestamp("us")),
            "date": [instant.date(), None, None],
            "number": [0.1, None, 1e300],
            "bytes": [b"\xff", None, b""],
        }
    )
    made = rows.append_column("edge_id", pa.array([2**62 + 1, None, 3]))
    trained = BroadcastModel(True, "", Placement(), None)
    frame = udfs.map_partitions(
        spark.createDataFrame(rows).coalesce(1),
        lambda given: [given.append_column("edge_id", made["edge_id"])],
        made.schema,
        trained,
    )
    assert "MapInPandas" in frame._jdf.queryExecution().toString()
    assert frame.toArrow().to_pylist() == made.to_pylist()


@pytest.mark.parametrize(
    ("spelling", "time_format"),
    [
        ("%Y-%m-%dT%H:%M:%S%z", "auto"),
        ("%Y-%m-%d %H:%M:%S", "auto"),
        ("%Y-%m-%d %H:%M:%S %Z", "auto"),
        ("milliseconds", "auto"),
        ("%d/%m/%Y %H:%M", "dd/MM/yyyy HH:mm"),
    ],
)
def test_sparks_first_look_at_times_drops_nothing_that_a_date_needs(
    job, monkeypatch, spelling, time_format
):
    monkeypatch.setattr(feed, "SMALL_BYTES", 0)
    job.settings |= {"timezone": "Asia/Shanghai", "roads": None}
    hourly = drive("2025-05-29", [(0, 900 * i) for i in range(200)], 3600)
    times = hourly.time.dt.tz_convert("Asia/Shanghai")
    junk = "x,v,9999-01-01T00:00:00Z,1,1\nx,v,2014,1,1\n"
    job.write(
        hourly.assign(time=[spelt(t, spelling) for t in times], trip_id=times.dt.day).to_csv(
            index=False
        )
        + junk
    )
    assert job.run("2025-06-02", f"feed.time_format={time_format}") == 0
    assert job.read("trips").fixes.tolist() == [24]
    assert len(job.read("rejects")) == 2


def test_inits_config_runs_on_compressed_times_of_day_over_midnight(job, monkeypatch):
    monkeypatch.setattr(feed, "SMALL_BYTES", 0)
    given = drive("2025-06-02 23:50", [(70 * i, 400 * i) for i in range(20)])
    cells = [f"POINT ({lon} {lat})" for lon, lat in zip(given.lon, given.lat, strict=True)]
    rows = pd.DataFrame({"id": "cab", "time": given.time.dt.time, "point": cells, "state": "Hired"})
    rows.loc[15:, "state"] = "Vacant"
    for date, day_rows in rows.groupby(given.time.dt.date):
        text = day_rows.to_csv(header=False, index=False).encode()
        (job.folder / f"gps_{date:%Y%m%d}.csv.zst").write_bytes(pa.compress(text, "zstd"))
    config = str(job.folder / "guessed.yaml")
    zones = [f"--set={key}={city.TIMEZONE}" for key in ("timezone", "feed.timezone")]
    assert main(["init", str(job.folder), "--output", config, *zones]) == 0
    assert main(["recover", "--config", config, "--date", "2025-06-02"]) == 0
    observed = job.read("points").query("observed").sort_values("time")
    assert observed.time.tolist() == given.time[:15].tolist()
    assert observed.raw_lon.tolist() == pytest.approx(given.lon[:15].tolist(), abs=1e-7)
    assert job.read("trips").occupied.tolist() == [True]


def test_the_repeated_hour_of_a_file_in_time_order_is_kept_whole(job):
    """In the Azores, 01:00 becomes 00:00. Most of these trips lie wholly within one pass."""
    start = pd.Timestamp("2025-10-25 23:00", tz=city.TIMEZONE)
    trips = [
        drive(
            "2025-10-25 23:00",
            [(0, 300 * i) for i in range(9)],
            list(420 * n + 97 * np.arange(9)),
            trip_id=f"t{n}",
        )
        for n in range(32)
    ]
    truth = pd.concat(trips).sort_values("time", ignore_index=True)
    assert truth.time.max() > start + pd.Timedelta(hours=3)
    local = truth.assign(time=truth.time.dt.tz_localize(None))
    for number, part in enumerate(np.array_split(local.index, 12)):
        job.write(local.loc[part], f"feed/part-{number}.csv")
    assert job.run("2025-10-25", "roads=", "partitions=3", until="2025-10-26") == 0
    seen = job.read("points").query("observed")
    assert rows_of(seen, "trip_id", "time") == rows_of(truth, "trip_id", "time")


def test_a_trained_model_keeps_its_times_in_a_session_of_another_zone(spark, request):
    stored = request.path.parents[1] / "models/format-1/trajweaver/1.json"
    given = drive("2025-06-02 08:00", [(0, 0), (0, 400)])
    other = spark.newSession()
    other.conf.set("spark.sql.session.timeZone", "Asia/Shanghai")
    points = trajlib.recover(other.createDataFrame(given), model=stored, step_s=60).points
    assert points.toArrow().to_pandas().time.tolist() == given.time.tolist()


def test_a_trained_model_rejects_year_1_and_reports_unrecognized_occupied_values(job, request):
    stored = request.path.parents[1] / "models/format-1/trajweaver/1.json"
    given = drive("2025-06-02 08:00", [(0, 400 * i) for i in range(5)])
    times = [datetime.datetime.min.replace(tzinfo=datetime.UTC), *given.time[1:]]
    rows = pa.table(given.assign(state=["Hired"] * 4 + ["Break"]).drop(columns="time"))
    rows = rows.append_column("time", pa.array(times, pa.timestamp("us", "UTC")))
    pq.write_table(rows, job.folder / "fixes.parquet")
    settings = ("roads=", "feed.path=fixes.parquet", "feed.columns.occupied=state")
    assert job.run("2025-06-02", f"--model={stored}", *settings) == 0
    rejects = job.read("rejects")
    assert rejects.reason.tolist() == ["unreadable_time"]
    assert rejects.raw_time[0].startswith("0001-01-01 00:00:00")
    assert job.read("trips")[["fixes", "occupied"]].to_numpy().tolist() == [[4, True]]
    assert (
        "1 fixes have an unrecognized `occupied` value, such as 'Break'"
        in job.read("runs").warning.dropna().iloc[-1]
    )


def test_placeholders_jumps_and_midnight_are_the_same_in_any_run_and_in_python(job):
    seconds = np.arange(0, 3601, 30)
    leg = seconds // 600
    positions = np.c_[8.0 * seconds, 50_000 * (seconds > 900)]
    rows = pd.concat(
        drive("2025-06-02 23:25", positions + 500 * number, 30, vehicle_id=vehicle_id).assign(
            trip_id=leg * (leg % 2)
        )
        for number, vehicle_id in enumerate("abcd")
    ).reset_index(drop=True)
    rows.loc[[25, 146], "vehicle_id"] = None
    job.settings["roads"] = None
    job.write(rows)
    assert job.run("2025-06-02", "warehouse=range", "partitions=1", until="2025-06-03") == 0
    for date in ("2025-06-03", "2025-06-02"):
        assert job.run(date, "partitions=5") == 0
    assert job.contents() == job.contents("range")
    expected = trajlib.recover(rows, timezone=city.TIMEZONE)
    assert sorted(job.read("trips").trip_id) == sorted(expected.trips.trip_id)
    days = job.read("vehicle_days").sort_values(["vehicle_id", "date"])
    assert days.length_m.tolist() == pytest.approx([8 * 2070, 8 * 1500] * 4, rel=0.01)
