"""What `init` makes of times of day, points in one cell, `occupied` words and China's datum."""

import numpy as np
import pandas as pd
import pytest

import trajlib
from trajlib.cli import main
from trajlib.core.datums import SHIFTS

STEP = np.arange(80)
FIXES = pd.DataFrame(
    {
        "taxi": np.repeat(["a1", "a2"], 40),
        "time": pd.Timestamp("2024-07-20 08:00") + pd.to_timedelta(STEP % 40 * 30, unit="s"),
        "lon": (-8.61234 + STEP * 1e-3).round(5),
        "lat": (41.15123 + STEP * 1e-4).round(5),
    }
)
TIMES_OF_DAY = FIXES.assign(time=FIXES.time.dt.time)
IS_HIRED = STEP // 10 % 2 == 1


@pytest.mark.parametrize(
    ("name", "expected_path"),
    [
        ("gps_2024-07-20.csv", "gps_{date}.csv"),
        ("export_2025-01-01/20240720/part.csv", "export_2025-01-01/{date:%Y%m%d}"),
        ("20-07-2024.txt", "{date:%d-%m-%Y}.txt"),
        ("dt=2024-07-20/part.csv", "dt={date}"),
    ],
)
def test_times_of_day_take_the_date_in_the_path(init, tmp_path, name, expected_path):
    feed = init(TIMES_OF_DAY.to_csv(header=False, index=False), name=name)["feed"]
    assert feed["header"] == ["vehicle", "time", "lon", "lat"]
    assert (feed["path"], feed["time_format"]) == (f"{tmp_path}/{expected_path}", "auto")
    assert "--date 2024-07-20" in init.printed.err


def test_a_directory_of_dated_files_gets_a_date_template(tmp_path, capsys):
    packed = FIXES.assign(time=FIXES.time.dt.strftime("%-H%M%S"))
    for name in ("2024-07-20_a.csv", "2024-07-21_a.csv", "2024-07-21_b.csv"):
        packed.assign(taxi=packed.taxi + name[-5]).to_csv(tmp_path / name, index=False)
    assert main(["init", str(tmp_path)]) == 0
    config = capsys.readouterr().out
    assert f"{tmp_path}/*{{date}}*.csv" in config
    assert "time_format: HHmmss" in config


@pytest.mark.parametrize("name", ["sample.csv", "02-07-2024.csv"])
def test_times_of_day_with_no_clear_date_are_refused(init, name):
    init(TIMES_OF_DAY, name=name, status=1)
    assert "has times of day, and no column or path has their date" in init.printed.err


@pytest.mark.parametrize(
    ("template", "has_header", "expected_order"),
    [
        ("{lon},{lat}", True, None),
        ("{lat}, {lon}", True, "lat_lon"),
        ("POINT ({lon} {lat})", True, None),
        ("POINT ({lon} {lat})", False, None),
        ("{lon},{lat}", False, None),
    ],
)
def test_a_position_in_one_cell_is_found(init, template, has_header, expected_order):
    cells = [template.format(**row) for row in FIXES.to_dict("records")]
    config = init(
        FIXES[["taxi", "time"]].assign(where=cells).to_csv(index=False, header=has_header)
    )
    feed = config["feed"]
    assert feed["columns"].keys() == {"vehicle", "time", "point"}
    assert (config["timezone"], feed.get("point_order")) == ("Europe/Lisbon", expected_order)


def test_occupied_words_are_found_and_codes_are_asked_about(init):
    feed = init(FIXES.assign(state=np.where(IS_HIRED, "Hired", "Vacant")))["feed"]
    assert feed["columns"]["occupied"] == "state"
    assert "occupied_values" not in init.printed.out

    headerless = FIXES.assign(state=np.where(IS_HIRED, "Hired", "Vacant")).to_csv(header=False)
    assert init(headerless)["feed"]["header"][1:] == ["vehicle", "time", "lon", "lat", "occupied"]

    coded = FIXES.assign(occupied=np.where(IS_HIRED, 2, 1))
    assert "occupied" not in init(coded)["feed"]["columns"]
    assert "To decide, in `feed.occupied_values`" in init.printed.err
    feed = init(coded, "--set", "feed.occupied_values={occupied: 2, vacant: 1}")["feed"]
    assert feed["columns"]["occupied"] == "occupied"


@pytest.mark.parametrize("decimals", [4, 5, 6])
@pytest.mark.parametrize("datum", ["wgs84", "gcj02"])
def test_only_unshifted_receiver_minutes_decide_the_datum(init, datum, decimals):
    row = np.arange(2000)
    minutes = np.cumsum(np.random.default_rng(0).integers(1, 12, (2, len(row))), axis=1) / 1000
    lon, lat = np.array([[104], [30]]) + minutes / 60
    if datum in SHIFTS:
        lon, lat = SHIFTS[datum](lon, lat)
    fixes = pd.DataFrame({"taxi": "a", "time": 1_721_460_000 + 5 * row, "lon": lon, "lat": lat})
    feed = init(fixes.round(decimals))["feed"]
    assert feed.get("datum") == ("wgs84" if datum == "wgs84" and decimals > 4 else None)


def test_a_config_does_not_run_until_its_zone_and_datum_are_decided(init, tmp_path, capsys):
    path = tmp_path / "city.yaml"
    init(FIXES.assign(lon=(FIXES.lon + 112.7).round(5), lat=30.66123), "--output", str(path))
    assert main(["recover", "--config", str(path), "--date", "2024-07-20"]) == 2
    assert "feed.timezone and feed.datum marked TO DECIDE" in capsys.readouterr().err

    path.write_text(path.read_text().replace("# datum: gcj02", "datum: gcj02"), "utf-16")
    with pytest.raises(trajlib.ConfigError, match=r"still has feed\.timezone marked"):
        trajlib.load_config(path)
    feed = trajlib.load_config(path, ["feed.timezone=UTC"]).feed
    assert (feed.timezone, feed.datum) == ("UTC", "gcj02")
