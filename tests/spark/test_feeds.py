"""However a feed is saved, the same fixes are read from it."""

import gzip
import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import yaml

from trajlib.cli import main
from trajlib.config.feed import FeedConfig
from trajlib.config.section import validated
from trajlib.core import datums
from trajlib.core.errors import TrajlibError
from trajlib.core.reasons import REASON_NAMES
from trajlib.spark.feed.opening import open_feed
from trajlib.spark.session.failures import explained

TIMES = pd.date_range("2024-07-02 08:00", periods=3, freq="15s", tz="UTC")
LOCAL = TIMES.tz_convert("Europe/Lisbon").tz_localize(None)
SECONDS = TIMES.as_unit("s").astype("int64")
CLEAN = pd.DataFrame({"taxi id": "007", "time": TIMES, "lon": [-8.61, -8.62, -8.63], "lat": 41.15})
COLUMNS = {"vehicle": "taxi id", "time": "time", "lon": "lon", "lat": "lat"}
POLYLINE = {
    "columns": {"vehicle": "taxi id", "time": "time", "polyline": "line"},
    "polyline_step_s": 15,
}
POINT = {"columns": {"vehicle": "taxi id", "time": "time", "point": "at"}}
LINE = CLEAN[:1].assign(line=[CLEAN[["lon", "lat"]].to_numpy().tolist()])

UTM = pyproj.Transformer.from_crs(4326, 32629, always_xy=True).transform(CLEAN.lon, CLEAN.lat)
SPLIT = {"columns": COLUMNS | {"date": "day"}}
BY_NAME = {
    "columns": {"time": "time", "lon": "lon", "lat": "lat"},
    "file_name": "taxi_{vehicle}.txt",
}


@pytest.fixture
def read(spark, tmp_path):
    def read(files, **settings):
        for name, content in files.items():
            path = tmp_path / "my feed [1]" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        feed = validated(
            FeedConfig, {"path": str(tmp_path / "my feed [1]"), "columns": COLUMNS} | settings
        )
        with explained():
            raw = open_feed(spark, feed, "Europe/Lisbon", None, {}).needed
            rows = raw.parser.fixes(raw.stacked().toArrow()).to_pandas()
        rows["time_us"] = rows.time_us.where(rows.time_us >= 0)
        return rows.assign(reason=np.array(REASON_NAMES)[rows.reason]).sort_values("time_us")

    return read


def csv(rows=CLEAN, **options):
    return rows.to_csv(index=False, **options)


def json_lines(rows):
    return rows.to_json(orient="records", lines=True, date_format="iso")


NOTED = csv(CLEAN.assign(note=["x", "y", "z"])).replace(",x", ',"Hotel Central')
SAVED = {
    "a stray quote": ({"a.csv": NOTED}, {"encoding": "utf-8-sig"}),
    "two stray quotes": ({"a.csv": NOTED.replace(",z", ',12"')}, {}),
    "plain": ({"a.csv": csv(), "_SUCCESS": "", "empty.csv": "", ".hidden": "x"}, {}),
    "gzip": ({"a.csv.gz": gzip.compress(csv().encode())}, {}),
    "excel": ({"a.CSV": "\ufeffsep=;\r\n" + csv(sep=";", decimal=",", lineterminator="\r\n")}, {}),
    "quoted tabs": ({"a.txt": csv(sep="\t", quoting=1)}, {}),
    "title, blanks": ({"a.csv": "Export,,,\nMade 2024-07-03\n\n" + csv() + ",,,\n\n"}, {}),
    "joined": ({"a.csv": csv(CLEAN[:1]) + csv(CLEAN[1:])}, {}),
    "two layouts": (
        {
            "a.csv": csv(CLEAN[:1]),
            "b/c.csv": csv(CLEAN.iloc[1:, ::-1], header=["LAT", " Lon", "Time", "Taxi_ID"]),
        },
        {},
    ),
    "local": ({"a.csv": csv(CLEAN.assign(time=LOCAL))}, {}),
    "zoneless utc": (
        {"a.csv": csv(CLEAN.assign(time=TIMES.tz_localize(None)))},
        {"timezone": "UTC"},
    ),
    "offset": ({"a.csv": csv(CLEAN.assign(time=TIMES.tz_convert("Asia/Kolkata")))}, {}),
    "seconds": ({"a.csv": csv(CLEAN.assign(time=SECONDS))}, {}),
    "milliseconds": ({"a.csv": csv(CLEAN.assign(time=SECONDS * 1000))}, {}),
    "day first": (
        {"a.csv": csv(CLEAN.assign(time=LOCAL), date_format="%d/%m/%Y %H:%M:%S")},
        {"time_format": "dd/MM/yyyy HH:mm:ss"},
    ),
    "month first, unpadded": (
        {"a.csv": csv(CLEAN.assign(time=LOCAL), date_format="%-m/%-d/%Y %-I:%M:%S %p")},
        {"time_format": "MM/dd/yyyy hh:mm:ss a"},
    ),
    "year first": ({"a.csv": csv(CLEAN.assign(time=LOCAL), date_format="%Y/%-m/%d %T,000")}, {}),
    "date apart": ({"a.csv": csv(CLEAN.assign(day=LOCAL.date, time=LOCAL.time))}, SPLIT),
    "date at midnight": (
        {"a.csv": csv(CLEAN.assign(day="2024-07-02 00:00:00.000", time=LOCAL.time))},
        SPLIT,
    ),
    "packed date apart": (
        {"a.parquet": CLEAN.assign(day=20240702, time=[90000, 90015, 90030]).to_parquet()},
        SPLIT | {"time_format": "yyyyMMdd HHmmss"},
    ),
    "no header": (
        {"a.txt": csv(CLEAN[:2], header=False), "b.txt": csv(CLEAN.iloc[2:, ::-1])},
        {"header": list(CLEAN)},
    ),
    "spaces, no header": (
        {"a.txt": csv(CLEAN.assign(time=SECONDS), header=False, sep=" ")},
        {"header": list(CLEAN), "separator": " "},
    ),
    "nordic": ({"a.csv": csv(sep=";", decimal=",").replace(";-", ";\N{MINUS SIGN}")}, {}),
    "closing separators": ({"a.csv": csv().replace("41.15\n", "41.15,\n")}, {}),
    "line breaks in cells": (
        {"a.csv": csv(CLEAN.assign(note='a\r\n"b"'), lineterminator="\r\n")},
        {},
    ),
    "unicode text": ({"a.txt": csv(sep="\t").encode("utf-16")}, {"encoding": "UTF-16"}),
    "windows": (
        {"a.csv": csv(header=["Táxi", "time", "lon", "lat"]).encode("cp1252")},
        {"encoding": "cp1252", "columns": COLUMNS | {"vehicle": "táxi"}},
    ),
    "id in the name": (
        {"x/Taxi_007.txt.gz": gzip.compress(csv(CLEAN.iloc[:, 1:]).encode())},
        BY_NAME,
    ),
    "projected": (
        {"a.csv": csv(CLEAN.assign(lon=UTM[0], lat=UTM[1]), sep=";", decimal=",")},
        {"crs": "EPSG:32629"},
    ),
    "json in gbk": ({"a.jsonl": json_lines(CLEAN).encode("gbk")}, {"encoding": "GBK"}),
    "json": ({"a.jsonl": json_lines(CLEAN.rename(columns=str.upper))}, {}),
    "parquet": ({"a.parquet": CLEAN.to_parquet()}, {}),
    "parquet, local ns": ({"a.parquet": CLEAN.assign(time=LOCAL.as_unit("ns")).to_parquet()}, {}),
    "parquet, local us": ({"a.parquet": CLEAN.assign(time=LOCAL.as_unit("us")).to_parquet()}, {}),
    "parquet folders": ({"taxi id=007/a.parquet": CLEAN.iloc[:, 1:].to_parquet()}, {}),
    "time of day in a partition": (
        {"date=2024-07-02/a.csv": csv(CLEAN.assign(time=[90000, 90015, 90030]))},
        {"time_format": "HHmmss"},
    ),
    "typed time of day": (
        {"dt=20240702/a.parquet": CLEAN.assign(time=LOCAL.time).to_parquet()},
        {},
    ),
    "point, lat first": (
        {"a.csv": csv(CLEAN.assign(at=[f"41.15,{lon}" for lon in CLEAN.lon]))},
        POINT | {"point_order": "lat_lon"},
    ),
    "point struct": (
        {"a.parquet": CLEAN.assign(at=CLEAN[["lat", "lon"]].to_dict("records")).to_parquet()},
        POINT,
    ),
    "point wkb": (
        {
            "a.parquet": CLEAN.assign(
                at=shapely.to_wkb(shapely.points(CLEAN.lon, CLEAN.lat))
            ).to_parquet()
        },
        POINT,
    ),
    "polyline csv": ({"a.csv": csv(LINE)}, POLYLINE),
    "polyline, lat first": (
        {"a.csv": csv(LINE.assign(line=[CLEAN[["lat", "lon"]].to_numpy().tolist()]))},
        POLYLINE | {"polyline_order": "lat_lon"},
    ),
    "polyline json": ({"a.json": json_lines(LINE)}, POLYLINE),
    "polyline parquet": ({"a.parquet": LINE.to_parquet()}, POLYLINE),
}


def assert_clean(fixes):
    assert fixes.reason.tolist() == ["kept"] * 3
    assert fixes.time_us.tolist() == (SECONDS * 10**6).tolist()
    assert fixes.vehicle_id.tolist() == ["007"] * 3
    np.testing.assert_allclose(fixes[["lon", "lat"]], CLEAN[["lon", "lat"]], rtol=0, atol=1e-11)


@pytest.mark.parametrize("how", SAVED)
def test_every_saved_form_gives_the_clean_fixes(read, how):
    files, settings = SAVED[how]
    assert_clean(read(files, **settings))


def test_a_history_takes_the_date_of_each_time_of_day_from_its_path(read, tmp_path):
    files = {f"2024/07/0{day}.csv": csv(CLEAN.assign(time=LOCAL.time)) for day in (2, 3)}
    fixes = read(files, path=str(tmp_path / "my feed ?1?" / "{date:%Y/%m/%d}.csv"))
    assert fixes.time_us.tolist() == [10**6 * s for s in (*SECONDS, *(SECONDS + 86_400))]


def test_a_delta_feed_is_read_as_of_its_last_version(read, spark, tmp_path):
    for rows in (CLEAN.assign(lat=1.0), CLEAN):
        table = spark.createDataFrame(rows.rename(columns={"taxi id": "taxi_id"}))
        table.write.format("delta").mode("overwrite").save(str(tmp_path / "table"))
    assert_clean(read({}, path=str(tmp_path / "table")))


def test_times_that_cannot_be_trusted_are_rejected(read):
    unreadable = [
        "2024",
        "08:30",
        "2024-07-02",
        "2024-13-02 08:00:00",
        "20240702080000",
        "02/07/2024 08:00",
    ]
    unreadable += [
        "1e400",
        "1.71991E+09",
        "NaN",
        "-5",
        "9999-01-01T00:00:00Z",
        "2024-03-31 01:30:00",
    ]
    times = pd.DataFrame(
        {"time": [*unreadable, "2024-10-27 01:30:00", "2024-10-27 01:30:00+01:00"]}
    )
    fixes = read({"a.csv": csv(times.merge(CLEAN[:1].drop(columns="time"), "cross"))})
    assert fixes.set_index("raw_time").reason.to_dict() == dict.fromkeys(
        unreadable, "unreadable_time"
    ) | {
        "2024-10-27 01:30:00": "ambiguous_time",
        "2024-10-27 01:30:00+01:00": "kept",
    }


def test_a_bad_polyline_is_one_row_and_a_bad_pair_one_fix(read):
    lines = ["[]", None, "[[-8.6,41.1],[-8.6", "[[-8.6,41.1],[null,41.2],[-8.6]]"]
    fixes = read({"a.csv": csv(pd.concat(LINE.assign(line=line) for line in lines))}, **POLYLINE)
    assert len(fixes) == 6
    assert (fixes.reason == "empty_polyline").sum() == 2
    assert fixes[["lon", "lat"]].notna().all(axis=1).sum() == 1
    assert set(fixes.unread.dropna()) == {"[]", lines[2]}


def test_a_bad_json_line_is_kept_as_it_came(read):
    fixes = read({"a.jsonl": json_lines(CLEAN) + '{"taxi id": "0'})
    assert fixes.iloc[-1][["reason", "unread"]].tolist() == ["malformed_row", '{"taxi id": "0']


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"a.csv": csv(header=False)}, {}, "a.csv has no header.*set its `header`"),
        ({"a.csv": csv(header=False)}, {"header": [*CLEAN, "x"]}, "no row of 5 cells"),
        (
            {"a.txt": NOTED.encode("utf-16")},
            {"encoding": "UTF-16"},
            "a.txt. A quote in it is never",
        ),
        ({"a.xlsx": "PK"}, {}, "Save it as CSV"),
        ({"a.csv.zip": "PK"}, {}, "Unpack it"),
        ({"notes.txt": csv()}, BY_NAME, "notes.txt is not named like"),
        ({"a.csv": csv()}, {"encoding": "mac_roman"}, "Java does not know"),
        ({"a.csv": csv().encode("utf-16")}, {}, "`encoding` to UTF-16"),
        ({"a.csv": csv(), "b.csv": csv(CLEAN.iloc[:, :3])}, {}, "b.csv has no column lat"),
        ({"a.csv": csv(CLEAN.assign(x=1), header=[*CLEAN, "lat"])}, {}, "2 columns called lat"),
        ({"a.csv": csv(), "b.parquet": CLEAN.to_parquet()}, {}, "mixes csv and parquet"),
        ({"a.parquet": CLEAN.to_parquet()[:-20]}, {}, "a.parquet"),
        ({"a.csv.gz": b"not gzip"}, {}, "Cannot read .*a.csv.gz"),
        (
            {"a.csv.gz": gzip.compress(csv(CLEAN.loc[[0] * 9000]).encode())[:-30]},
            {},
            "Cannot read .*a.csv.gz",
        ),
        ({"a.json": json.dumps([{"time": 1}], indent=1)}, {}, "not JSON Lines"),
        ({"a.csv": csv()}, {"time_format": "bbb"}, "time_format"),
        ({}, {"path": "nosuch://bucket/feed"}, "Cannot open nosuch://bucket/feed.*s3a://"),
    ],
)
def test_an_unusable_file_gets_a_message_with_the_cause(read, files, settings, message):
    with pytest.raises(TrajlibError, match=message):
        read(files, **settings)


def test_a_blank_title_hides_no_row_and_garbled_ids_are_not_merged(read):
    rows = CLEAN[["time", "taxi id", "lon", "lat"]].astype({"time": str})
    rows.loc[0, "time"], rows.loc[1, "taxi id"], rows.loc[2, "taxi id"] = "", "京A1", "NULL"
    fixes = read({"a.csv": (",,,\n" + csv(rows)).encode("gbk")})
    assert sorted(fixes.reason) == ["missing_id", "unreadable_id", "unreadable_time"]


def test_long_ids_stay_whole_and_rounded_ones_are_not_merged(read):
    ids = [str(2**63 + 1), str(2**63 + 2), "9,22E+18"]
    fixes = read({"a.csv": csv(CLEAN.assign(**{"taxi id": ids}))})
    assert fixes.vehicle_id.tolist() == ids
    assert fixes.reason.tolist() == ["kept", "kept", "unreadable_id"]
    floats = CLEAN.assign(**{"taxi id": [7.0, 2.0**53, np.nan]})
    fixes = read({"a.csv": "", "a.parquet": floats.to_parquet()})
    assert fixes.reason.tolist() == ["kept", "unreadable_id", "missing_id"]


@pytest.mark.parametrize("datum", datums.SHIFTS)
def test_chinas_shifts_are_undone(read, datum):
    true = np.array([104.06, 104.07, 104.08]), np.full(3, 30.66)
    lon, lat = datums.SHIFTS[datum](*true)
    fixes = read({"a.csv": csv(CLEAN.assign(lon=lon, lat=lat))}, datum=datum)
    np.testing.assert_allclose([fixes.lon, fixes.lat], true, rtol=0, atol=1e-7)


def test_a_comma_in_metres_is_not_guessed_at(read):
    rows = CLEAN.assign(lon=["532,100", "532100,25", "0"], lat=["4555000", "4555000", "0"])
    fixes = read({"a.csv": csv(rows)}, crs="EPSG:32629")
    np.testing.assert_allclose(fixes.lon, [np.nan, -8.6175, 0], atol=1e-3)


@pytest.mark.parametrize(
    "how",
    [
        "excel",
        "title, blanks",
        "spaces, no header",
        "date at midnight",
        "id in the name",
        "parquet",
    ],
)
def test_the_config_that_init_guesses_reads_the_clean_fixes(read, tmp_path, capsys, how):
    files, settings = SAVED[how]
    read(files, **settings)
    assert main(["init", str(tmp_path / "my feed [1]")]) == 0
    guessed = yaml.safe_load(capsys.readouterr().out)["feed"]
    assert_clean(read({}, **guessed))
