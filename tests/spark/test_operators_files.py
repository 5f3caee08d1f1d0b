"""Whole nights from files as operators export them. test_feeds.py has the forms one by one."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from tests.spark.job import drive
from trajlib.core import datums

CONF = Path(__file__).parents[2] / "conf"
EAST = [(600 * i, 0) for i in range(11)]


def local(fixes):
    return fixes.assign(time=fixes.time.dt.tz_localize(None))


def test_local_times_on_the_night_that_the_clocks_go_back(job):
    """In the Azores, 01:00 becomes 00:00."""
    through = drive("2025-10-25 23:50", [(600 * i, 0) for i in range(150)])
    inside = through[20:25].assign(trip_id="inside")
    job.write(local(pd.concat([through, inside, through[140:].assign(trip_id="u")]))[::-1])
    assert job.run("2025-10-25", "roads=", until="2025-10-26") == 0
    seen = job.read("points").query("observed and trip_id == 't'").sort_values("raw_lon")
    assert seen.time.tolist() == through.time.tolist()
    assert job.read("rejects").reason.tolist() == ["ambiguous_time"] * 5
    assert "with an offset" in job.read("runs").sort_values("date").warning.iloc[-1]


def test_day_and_month_and_swapped_coordinates_get_their_settings_named(job, capsys):
    fixes = local(drive("2025-06-02 08:00", EAST)).assign(lon=41.15 + np.arange(11) / 200, lat=-8.6)
    job.settings |= {"timezone": "Europe/Lisbon", "roads": None}
    job.settings["feed"]["keep"] = ["street"]
    text = fixes.assign(street="Praça").to_csv(index=False, date_format="%d/%m/%Y %H:%M")
    job.write("").write_text(text, "cp1252")
    assert job.run("2025-06-02") == 1
    assert '"dd/MM/yyyy HH:mm" or "MM/dd/yyyy HH:mm"' in capsys.readouterr().err
    assert job.run("2025-06-02", "feed.time_format=dd/MM/yyyy HH:mm") == 1
    printed = capsys.readouterr().err
    assert "swapped in the feed's `columns`" in printed
    assert "Set the feed's `encoding`" in printed


def test_the_example_configs_read_their_layouts(job):
    fixes = drive("2016-11-01 08:00", EAST).assign(lon=104 + np.arange(11) / 200, lat=30.66)
    clock = local(fixes).time
    instants = clock.dt.tz_localize("Asia/Shanghai")
    lon, lat = datums.wgs84_to_gcj02(fixes.lon, fixes.lat)
    files = {
        "tdrive": ("taxi_log_2008_by_id/1.txt", [1, clock, fixes.lon, fixes.lat]),
        "didi": (
            "chengdu/gps_20161101",
            ["d", "o", instants.map(lambda t: int(t.timestamp())), lon, lat],
        ),
    }
    for name, (file, columns) in files.items():
        job.write(
            pd.DataFrame(dict(enumerate(columns))).to_csv(index=False, header=False), f"data/{file}"
        )
        job.settings = yaml.safe_load((CONF / f"{name}.yaml").read_text().replace("../", ""))
        assert job.run("2016-11-01", "roads=", "warehouse=warehouse") == 0
    for _, seen in job.read("points").query("observed").sort_values("time").groupby("city"):
        assert seen.time.tolist() == instants.tolist()
        np.testing.assert_allclose(seen.raw_lon, fixes.lon, rtol=0, atol=1e-7)
    assert job.read("trips").city.nunique() == 2
