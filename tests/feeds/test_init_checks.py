"""Guesses that a column's name would get wrong, and the sample's values put right or leave open."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from trajlib.core.datums import SHIFTS
from trajlib.simulate.receiver import observe

CHENGDU = (104.06, 30.66)
CHICAGO = (-87.68, 41.88)
BLOCK_DEG = 0.003


def fleet(centre=CHICAGO, hours=(8, 9), taxis=4):
    """Each taxi drives up and down its own street for 20 minutes of each hour, at 10 m/s."""
    rng = np.random.default_rng(0)
    taxi, hour, step = (
        a.ravel() for a in np.meshgrid(range(taxis), hours, range(40), indexing="ij")
    )
    return pd.DataFrame(
        {
            "taxi_id": [f"t{n}" for n in taxi],
            "time": pd.Timestamp("2024-07-20") + pd.to_timedelta(3600 * hour + 30 * step, "s"),
            "lon": centre[0] + 0.003 * abs(step - 20) + rng.normal(0, 5e-4, len(step)),
            "lat": centre[1] + 7 * BLOCK_DEG * taxi + rng.normal(0, 3e-5, len(step)),
        }
    ).round({"lon": 6, "lat": 6})


def write_streets(path, centre):
    lon, lat = centre
    rows = lat + BLOCK_DEG * np.arange(-5, 30)
    lines = [shapely.LineString([(lon - 0.02, y), (lon + 0.09, y)]) for y in rows]
    gpd.GeoDataFrame(geometry=lines, crs=4326).to_file(path)
    return str(path)


def undecided(init):
    keys = re.findall(r"To decide, in `(.*?)`", init.printed.err)
    assert init.printed.out.count("TO DECIDE") == len(keys)
    return set(keys)


FIXES = fleet()
LISBON = fleet((-9.2, 38.73), hours=[0, 1, *range(6, 24)])
ROW = np.arange(len(FIXES))
HIRED = ROW // 10 % 2
LATE = {
    "in batches": FIXES.time.dt.ceil("5min") + pd.Timedelta(seconds=1),
    "steadily": FIXES.time + pd.Timedelta(seconds=4),
    "unevenly": FIXES.time + pd.to_timedelta(1 + ROW * 7 % 9, "s"),
}


@pytest.mark.parametrize("late", LATE)
@pytest.mark.parametrize(
    ("stored", "taken"),
    [("upload_time", "recorded_at"), ("timestamp", "fecha"), ("created_at", "ts"), ("a", "b")],
)
def test_a_fix_is_taken_before_it_is_stored(init, late, stored, taken):
    rows = FIXES.rename(columns={"time": taken})
    rows.insert(0, stored, LATE[late])
    assert init(rows)["feed"]["columns"]["time"] == taken


def test_a_date_and_a_time_of_day_beat_an_upload_time(init):
    rows = FIXES.assign(upload_time=LATE["steadily"], date="2024-07-20", time=FIXES.time.dt.time)
    columns = init(rows)["feed"]["columns"]
    assert (columns["date"], columns["time"]) == ("date", "time")


def test_times_that_the_sample_cannot_choose_between_are_left_open(init):
    rows = FIXES.assign(upload_time=FIXES.time, time=LATE["steadily"])
    assert "time" not in init(rows)["feed"]["columns"]
    assert "feed.columns.time" in undecided(init)
    init(FIXES.assign(time=LATE["in batches"]).rename(columns={"time": "upload_time"}))
    assert undecided(init) & {"feed.columns.time", "feed.columns.vehicle"}


@pytest.mark.parametrize("counter", [ROW, ROW % 80, ROW % 10, ROW * 0])
@pytest.mark.parametrize("vehicle", ["taxi_id", "id"])
def test_a_counter_is_no_trip(init, counter, vehicle):
    rows = FIXES.rename(columns={"taxi_id": vehicle}).assign(track_id=counter)
    columns = init(rows.sample(frac=1, random_state=0))["feed"]["columns"]
    assert (columns["vehicle"], columns.get("trip")) == (vehicle, None)


def test_true_trips_stay_and_false_vehicles_go(init):
    assert init(FIXES.assign(track_id=ROW // 10 % 8))["feed"]["columns"]["trip"] == "track_id"
    rows = FIXES.rename(columns={"taxi_id": "imei"}).assign(car_no=ROW, vehicle="sedan")
    assert init(rows)["feed"]["columns"]["vehicle"] == "imei"
    rows = FIXES.assign(company=7, row=ROW)[["row", "company", *FIXES]]
    header = init(rows.to_csv(header=False, index=False))["feed"]["header"]
    assert header == ["column_1", "column_2", "vehicle", "time", "lon", "lat"]


def test_a_trips_id_made_of_its_start_is_no_time(init):
    trip_id = FIXES.time.dt.as_unit("ns").astype(int).groupby(ROW // 20).transform("min")
    rows = FIXES.assign(trip_id=trip_id + ROW // 80)[["trip_id", *FIXES]]
    header = init(rows.to_csv(header=False, index=False))["feed"]["header"]
    assert header == ["trip", "vehicle", "time", "lon", "lat"]
    serial_days = rows.assign(time=45_000 + ROW / 2880, upload_time=LATE["steadily"])
    assert init(serial_days)["feed"]["columns"]["time"] == "time"
    assert "feed.time_format" in undecided(init)


def test_an_imei_is_no_time(init):
    rows = FIXES.assign(taxi_id=863_000_000_000_000 + ROW // 80, time=1_721_460_000 + ROW % 80 * 30)
    header = init(rows.to_csv(header=False, index=False))["feed"]["header"]
    assert header == ["vehicle", "time", "lon", "lat"]


@pytest.mark.parametrize(
    "header",
    [
        "medallion,pickup_datetime,pickup_longitude,pickup_latitude,end,dropoff_lon,dropoff_lat",
        "taxi,time,startLng,startLat,t2,endLng,endLat",
        "taxi,inicio,x1,y1,fim,x2,y2",
        "",
    ],
)
def test_pick_ups_and_drop_offs_are_no_fixes(init, header):
    hires = FIXES.iloc[::8].reset_index(drop=True)
    ends = FIXES.sample(len(hires), random_state=0).reset_index(drop=True)
    hires = hires.assign(end=hires.time + pd.Timedelta(minutes=3), x=ends.lon, y=ends.lat)
    init(f"{header}\n{hires.to_csv(header=False, index=False)}", status=1)
    assert "pick-ups and drop-offs" in init.printed.err


def test_trips_of_two_rows_are_doubted_and_fixes_beside_their_pick_up_are_not(init):
    init(FIXES.assign(trip_id=ROW // 20)[np.isin(ROW % 20, (0, 19))])
    assert "feed.path" in undecided(init)
    starts = FIXES.groupby(ROW // 20)[["lon", "lat"]].transform("first").add_prefix("pickup_")
    rows = starts.join(FIXES.rename(columns={"lon": "Länge", "lat": "Breite"}))
    assert init(rows)["feed"]["columns"]["lon"] == "Länge"


def test_occupancy_with_no_header(init):
    def feed(**flags):
        return init(FIXES.assign(**flags).to_csv(header=False, index=False))["feed"]

    found = feed(valid=(ROW % 97 > 0).astype(int), hired=HIRED)
    assert (found["header"][-1], found["columns"]["occupied"]) == ("occupied", "occupied")
    for flags in ({"a": HIRED, "b": ROW // 15 % 2}, {"flickers": ROW % 2}):
        assert "occupied" not in feed(**flags)["columns"]
        assert "feed.columns.occupied" in undecided(init)
    init(FIXES.assign(status=HIRED))
    assert "# occupied: status" in init.printed.out


def test_a_column_of_a_file_with_no_header_can_be_given(init):
    text = FIXES.assign(a=HIRED, b=1 - HIRED).to_csv(header=False, index=False)
    feed = init(text, "--set", "feed.columns.occupied=column_6")["feed"]
    assert feed["header"].index(feed["columns"]["occupied"]) == 5


@pytest.mark.parametrize(
    ("centre", "zone", "offset_h"),
    [(CHICAGO, "America/Chicago", -5), (CHENGDU, "Asia/Shanghai", 8)],
)
def test_the_days_rhythm_tells_local_times_from_utc(init, centre, zone, offset_h):
    local = fleet(centre, hours=[0, 1, *range(6, 26), *range(30, 48)])
    assert init(local)["feed"]["timezone"] == zone
    utc = local.assign(time=local.time - pd.Timedelta(hours=offset_h))
    assert init(utc)["feed"]["timezone"] == "UTC"
    init(local.rename(columns={"time": "time_utc"}))
    assert "feed.timezone" in undecided(init)


@pytest.mark.parametrize(
    "rows",
    [FIXES, fleet(hours=range(24)), LISBON, LISBON.assign(time=LISBON.time - pd.Timedelta("180D"))],
    ids=["a morning", "no rhythm", "an hour from UTC", "on UTC until the spring"],
)
def test_a_zone_that_the_sample_cannot_show_is_left_open(init, rows):
    assert "timezone" not in init(rows)["feed"]
    assert undecided(init) == {"feed.timezone"}
    init(rows, "--set", "feed.timezone=UTC")
    assert not undecided(init)


@pytest.mark.parametrize(("offset_h", "zone"), [(0, "UTC"), (5, "America/Chicago")])
def test_a_servers_time_shows_the_zone(init, offset_h, zone):
    received = (LATE["unevenly"] + pd.Timedelta(hours=offset_h)).dt.tz_localize("UTC")
    feed = init(FIXES.assign(received_at=received))["feed"]
    assert (feed["columns"]["time"], feed["timezone"]) == ("time", zone)


@pytest.mark.parametrize("datum", ["wgs84", *SHIFTS])
def test_the_roads_show_chinas_datum(init, tmp_path, datum):
    rows = fleet(CHENGDU)
    if datum in SHIFTS:
        rows["lon"], rows["lat"] = SHIFTS[datum](rows.lon.to_numpy(), rows.lat.to_numpy())
    assert "datum" not in init(rows)["feed"]
    assert "feed.datum" in undecided(init)
    roads = write_streets(tmp_path / "roads.gpkg", CHENGDU)
    assert init(rows, "--roads", roads)["feed"]["datum"] == datum
    assert undecided(init) == {"feed.timezone"}


def test_the_roads_settle_the_order_and_the_wrong_ones_are_doubted(init, tmp_path):
    vienna = (16.37, 48.2)  # The other way round it is in Yemen.
    rows = fleet(vienna).rename(columns={"lon": "lat", "lat": "lon"})
    roads = write_streets(tmp_path / "roads.gpkg", vienna)
    assert init(rows, "--roads", roads)["timezone"] == "Europe/Vienna"
    assert "roads.path" not in undecided(init)
    init(FIXES, "--roads", roads)
    assert "roads.path" in undecided(init)
    (tmp_path / "broken.gpkg").write_text("no map")
    init(FIXES, "--roads", str(tmp_path / "broken.gpkg"))
    assert "roads.path" in undecided(init)


@pytest.mark.parametrize("has_header", [True, False])
def test_readings_are_proposed_with_the_units_that_fit_the_track(init, truth, has_header):
    seen = observe(truth, every_s=15, with_readings=True).drop(columns="trip_id")
    seen = seen.assign(speed_mps=(3.6 * seen.speed_mps).round(1))
    seen.columns = ["taxi", "time", "lon", "lat", "Speed", "Bearing", "Accuracy"]
    feed = init(seen.to_csv(index=False, header=has_header), "--set=timezone=UTC")["feed"]
    names = feed.get("header", list(seen))
    assert (feed["columns"]["speed"], feed["columns"]["heading"]) == (names[4], names[5])
    assert (feed["speed_unit"], feed["heading_unit"]) == ("km/h", "compass")
    assert ("accuracy" in feed["columns"]) == has_header
