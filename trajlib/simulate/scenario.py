"""Writes a simulated fleet's files and config, as a real fleet would hand them over."""

import datetime
from pathlib import Path

import pandas as pd
import yaml

from trajlib.roads.sources import read_roads
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic, drive_day
from trajlib.simulate.receiver import dirty_csv, observe
from trajlib.simulate.shifts import with_fares

HISTORY_EVERY_S = 15
FEED_EVERY_S = 90
COLUMNS = {"trip": "trip_id", "vehicle": "vehicle_id", "time": "time", "lon": "lon", "lat": "lat"}
READING_COLUMNS = {"speed": "speed_mps", "heading": "heading_deg", "accuracy": "accuracy_m"}


def write_scenario(
    folder: Path, date: datetime.date, *, taxis: int, trips_each: int, history_days: int
) -> pd.DataFrame:
    """Write roads, zones, a dense history, one date's sparse feed and `city.yaml`.

    Returns that date's true positions.
    """
    folder.mkdir(parents=True, exist_ok=True)
    city.write_city(folder / "roads.osm.pbf")
    (folder / "zones.geojson").write_text(city.districts().to_json())
    traffic = Traffic(read_roads(folder / "roads.osm.pbf"))

    def drive(days_ago: int) -> pd.DataFrame:
        day = date - datetime.timedelta(days_ago)
        return drive_day(traffic, day, city.TIMEZONE, taxis=taxis, trips_each=trips_each)

    past = (
        observe(drive(n), every_s=HISTORY_EVERY_S, seed=n, with_readings=True)
        for n in range(history_days, 0, -1)
    )
    pd.concat(past).to_parquet(folder / "history.parquet", index=False)
    truth = drive(0)
    fixes = observe(with_fares(truth), every_s=FEED_EVERY_S, with_readings=True)
    for filed, day in fixes.groupby(fixes["time"].dt.tz_convert(city.TIMEZONE).dt.date):
        (folder / f"feed/{filed}").mkdir(parents=True, exist_ok=True)
        (folder / f"feed/{filed}/fixes.csv").write_text(dirty_csv(day))
    config = {
        "city": "simulated",
        "timezone": city.TIMEZONE,
        "step_s": 15,
        "roads": {"path": "roads.osm.pbf"},
        "zones": {"path": "zones.geojson"},
        "feed": {
            "path": "feed/{date}/",
            "columns": COLUMNS | READING_COLUMNS | {"occupied": "occupied"},
        },
        "history": {"path": "history.parquet", "columns": COLUMNS | READING_COLUMNS},
        "model_store": "trained/",
        "warehouse": "warehouse/",
    }
    (folder / "city.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return truth
