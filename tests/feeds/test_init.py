import datetime

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from trajlib.cli.init.draft import Draft
from trajlib.config.file import load_config
from trajlib.feeds.time_patterns import fitting_formats, read_times

STEP = np.arange(40)
FIXES = pd.DataFrame(
    {
        "taxi": np.repeat(["a1", "a2"], 20),
        "time": pd.Timestamp("2024-07-20 08:00") + pd.to_timedelta(STEP % 20 * 30, unit="s"),
        "lon": (-8.61234 + STEP * 1e-4).round(5),
        "lat": 41.15123,
    }
)
IN_CHINA = FIXES.assign(lon=(FIXES.lon + 112.7).round(5), lat=30.66123)


def test_a_spreadsheets_export_gets_a_config_that_loads_and_says_why(init, tmp_path):
    rows = FIXES.assign(Datum=FIXES.time.dt.strftime("%d.%m.%Y"), time=FIXES.time.dt.time, v=3.5)
    rows = rows.rename(columns={"taxi": "Taxi Nr", "lon": "Länge", "lat": "Breite"}).iloc[
        ::-1, ::-1
    ]
    text = "\ufeffExport;;\r\n\r\n" + rows.to_csv(index=False, sep=";", decimal=",")
    text = text.replace("Taxi Nr\n", "Taxi Nr\nkm/h;-;°;°;-;-\n")
    (tmp_path / "porto.osm.pbf").touch()
    init(text, "--output", str(tmp_path / "city.yaml"), "--set", "city=porto")
    decision = ["feed.timezone=Europe/Lisbon"]
    config = load_config(tmp_path / "city.yaml", decision)
    assert config.feed.column_names == {
        "vehicle": "Taxi Nr", "date": "Datum", "time": "time", "lon": "Länge", "lat": "Breite"
    }  # fmt: skip
    assert (config.city, config.timezone, config.step_s) == ("porto", "Europe/Lisbon", 15)
    assert (config.feed.separator, config.feed.time_format) == (";", "dd.MM.yyyy HH:mm:ss")
    assert config.roads.path == str(tmp_path / "porto.osm.pbf")
    assert config.model_store.endswith("trained")
    assert "every 30 s" in init.printed.out
    assert "[-8.632, 41.131, -8.588, 41.171]" in init.printed.out
    assert "--date 2024-07-20" in init.printed.err

    init(text, "--output", str(tmp_path / "city.yaml"), status=2)
    assert load_config(tmp_path / "city.yaml", decision) == config


def test_day_and_month_are_left_to_the_user_unless_the_sample_settles_them(init):
    early = FIXES.assign(time=FIXES.time - pd.Timedelta(days=18))
    text = early.to_csv(index=False, date_format="%m/%d/%Y %H:%M:%S")
    assert "time_format" not in init(text)["feed"]
    assert "# time_format: 'dd/MM/yyyy HH:mm:ss'" in init.printed.out
    assert "To decide, in `feed.time_format`" in init.printed.err
    later = FIXES.to_csv(index=False, header=False, date_format="%m/%d/%Y %H:%M:%S")
    assert init(text + later)["feed"]["time_format"] == "MM/dd/yyyy HH:mm:ss"


def test_the_public_layouts(init):
    didi = IN_CHINA.assign(time=1477929600 + STEP * 3)
    didi.insert(1, "order", [f"order{n // 10}" for n in STEP])
    feed = init(didi.to_csv(index=False, header=False), name="gps_20161101")["feed"]
    assert feed["header"] == ["vehicle", "trip", "time", "lon", "lat"]
    assert feed["path"].endswith("/gps_{date:%Y%m%d}")
    assert feed["time_format"] == "epoch_s"
    assert "gcj02" in init.printed.out

    tdrive = init(IN_CHINA.iloc[:20:10].to_csv(index=False, header=False) * 2, name="1.txt")
    assert tdrive["feed"]["header"] == ["vehicle", "time", "lon", "lat"]
    assert tdrive["timezone"] == "Asia/Shanghai"

    header = "TRIP_ID,CALL_TYPE,ORIGIN_STAND,TAXI_ID,TIMESTAMP,MISSING_DATA,POLYLINE\n"
    porto = init(header + '1372636858620000589,C,,20000589,1372636858,False,"[[-8.6,41.1]]"\n')
    assert porto["feed"]["polyline_step_s"] == 15
    assert list(porto["feed"]["columns"].values()) == [
        "TRIP_ID",
        "TAXI_ID",
        "TIMESTAMP",
        "POLYLINE",
    ]


def test_swapped_and_projected_coordinates_and_an_id_in_the_name(init):
    swapped = init(FIXES.rename(columns={"lon": "lat", "lat": "lon"}))
    assert (swapped["feed"]["columns"]["lon"], swapped["timezone"]) == ("lat", "Europe/Lisbon")

    metres = FIXES.assign(lon=532100.5 + STEP, lat=4555000.5)
    assert "timezone" not in init(metres)
    assert "To decide, in `feed.crs`" in init.printed.err
    assert init(metres, "--set", "feed.crs=EPSG:32629")["timezone"] == "Europe/Lisbon"

    init(FIXES.iloc[:20, 1:], name="by/cab_10.csv")
    feed = init(FIXES.iloc[20:, 1:], name="by/cab_11.csv")["feed"]
    assert (feed["file_name"], feed["path"][-13:]) == ("cab_{vehicle}.csv", "/by/cab_*.csv")


def test_lookalike_columns_are_passed_over(init):
    lookalikes = {
        "phone": 4155550123,
        "pickup_lon": -8.61234,
        "pickup_lat": 41.15123,
        "accel_x": 0.1,
    }
    lookalikes |= {"start_time": FIXES.time[0], "trip_status": "busy", "point_order": STEP}
    lookalikes |= {"track": STEP % 3, "type_of_vehicle": "van", "status": 1}
    rows = pd.DataFrame(lookalikes).join(FIXES.rename(columns={"taxi": "id", "time": "time_utc"}))
    config = init(rows.assign(fare=["1.5", *[None] * 39]))
    assert config["feed"]["columns"] == {
        "vehicle": "id",
        "time": "time_utc",
        "lon": "lon",
        "lat": "lat",
    }
    assert config["feed"]["timezone"] == "UTC"

    apart = FIXES.assign(date="2024-07-20T00:00:00Z", time=FIXES.time.dt.time)
    columns = init(pd.DataFrame({"phone": [1555550123] * 40}).join(apart))["feed"]["columns"]
    assert (columns["date"], columns["time"]) == ("date", "time")


def test_a_fleet_is_not_taken_for_one_vehicle_nor_a_week_for_one_day(init):
    week = FIXES.assign(time=FIXES.time + pd.to_timedelta(STEP % 4, unit="D"))
    feed = init(week.rename(columns={"taxi": "matricula"}), name="dump_2024-07-20.csv")["feed"]
    assert "file_name" not in feed
    assert feed["path"].endswith("/dump_2024-07-20.csv")
    assert "# vehicle: matricula" in init.printed.out


@pytest.mark.parametrize(
    ("content", "options", "status", "message"),
    [
        ("\n", [], 1, "no rows"),
        (FIXES[:0], [], 1, "no rows"),
        (FIXES.drop(columns="time"), [], 1, "--set feed.columns.time="),
        ("a\0,\0b\0", [], 1, "UTF-16"),
        (FIXES, ["--set", "feed.crs=mars"], 2, "not a CRS"),
        (FIXES, ["--set", "feed.time_format=yyyy-MM-dd HH:MM:SS"], 2, "a field twice"),
        (FIXES, ["--set", "feed.time_format=dd/MM/yyyy HH:mm"], 2, "cannot read '2024"),
        (FIXES, ["--set", "feed.columns.vehicle=1"], 2, "no column 1"),
        (FIXES, ["--roads", "absent.pbf"], 2, "no map at"),
        (FIXES, ["--set", "stepp=3"], 2, "did you mean step_s"),
    ],
)
def test_what_cannot_be_guessed_gets_a_message(init, content, options, status, message):
    init(content, *options, status=status)
    assert message in init.printed.err


@given(st.text(), st.text())
def test_users_text_stays_text_in_the_yaml(name, reason):
    draft = Draft({})
    draft.put("feed.columns.time", name, reason)
    draft.ask("timezone", [name], reason)
    draft.spare = [name]
    assert yaml.safe_load(draft.as_yaml(None)) == {
        "feed": {"columns": {"time": name}},
        "model_store": "trained",
    }


@given(
    st.datetimes(datetime.datetime(2000, 1, 1), datetime.datetime(2030, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%-d.%-m.%Y"]),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%S"]),
)
def test_one_of_the_fitting_formats_reads_the_true_time(time, date, clock):
    texts, true = pd.Series([time.strftime(date + clock)]), pd.Timestamp(time, tz="UTC").floor("s")
    assert true in [read_times(texts, pattern)[0] for pattern in fitting_formats(texts)]
