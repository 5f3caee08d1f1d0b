"""Trains on a simulated city, runs the nightly job, and queries the result as an analyst would."""

import datetime
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from trajlib.api.functions import recover
from trajlib.config.city import Config
from trajlib.config.file import load_config
from trajlib.core import geo
from trajlib.core.errors import ConfigError
from trajlib.core.readings import READING_NAMES
from trajlib.report.night import night_page
from trajlib.report.pages import save_page
from trajlib.roads.sources import configured_roads
from trajlib.simulate.receiver import observe
from trajlib.simulate.scenario import FEED_EVERY_S, HISTORY_EVERY_S, write_scenario
from trajlib.spark.session import install
from trajlib.warehouse.reading import read_table

DATE = datetime.date(2026, 3, 3)
MODEL = "routetiming"
MARKER = "SIMULATED.txt"
NOTICE = "Everything here is simulated: the city, its taxis and their GPS."


def run_demo(folder: Path, minutes: float, overrides: Sequence[str]) -> int:
    """Make the data, submit the jobs, and print what they found. Returns their exit status."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise ConfigError(f"{folder} holds files that are not the demo's. Choose another --folder.")
    install.install_locally()
    print(NOTICE, flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(NOTICE + "\n")
    truth = write_scenario(folder, DATE, taxis=60, trips_each=12, history_days=10)
    dense = truth[truth.groupby("trip_id").cumcount() % HISTORY_EVERY_S == 0]
    dense[["trip_id", "vehicle_id", "time", "lon", "lat"]].to_parquet(folder / "truth.parquet")
    config = load_config(folder / "city.yaml", overrides)

    common = ["--config", str(folder / "city.yaml"), "--model", MODEL]
    common += [f"--set={override}" for override in overrides]
    for job, command, *options in (
        ("train_model", "train", "--minutes", f"{minutes:g}"),
        ("recover_city", "recover", "--date", str(DATE)),
    ):
        print(f"\n$ spark-submit jobs/{job}.py {' '.join(common + options)}", flush=True)
        if status := _submit(command, *common, *options):
            return status
    _query(config)
    _compare(config, truth)
    save_page(night_page(config, DATE), str(folder / "report.html"))
    print(f"\nThe Delta tables are in {config.warehouse}.")
    print(f"Open {folder / 'report.html'} in a browser to see the night.")
    return 0


def _submit(*arguments: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        command = install.submit_command(Path(scratch), *arguments)
        return subprocess.run(command, env=install.submit_environment(), check=False).returncode


def _query(config: Config) -> None:
    def read(table: str) -> pd.DataFrame:
        return read_table(config.warehouse, table)

    print("\nRejected fixes, by reason:")
    print(read("rejects")["reason"].value_counts().rename_axis(None).to_string())

    print("\nThe busiest streets, from `traversals` joined to `edges`:")
    driven = read("traversals").merge(read("edges")[["network_id", "edge_id", "name"]])
    driven["km"] = driven["length_m"] / 1000
    driven["hours"] = (driven["exit_time"] - driven["enter_time"]).dt.total_seconds() / 3600
    streets = driven.groupby("name").agg(
        trips=("trip_id", "nunique"), km=("km", "sum"), hours=("hours", "sum")
    )
    streets["km_per_h"] = streets["km"] / streets.pop("hours")
    print(streets.nlargest(8, "km").round(1).rename_axis(None).to_string())


def _compare(config: Config, truth: pd.DataFrame) -> None:
    points = read_table(config.warehouse, "points")
    seen = observe(truth, every_s=FEED_EVERY_S, with_readings=True)
    fixes = points[points["observed"]].assign(lon=points["raw_lon"], lat=points["raw_lat"])
    readings = seen[["trip_id", "time", *READING_NAMES]]
    fixes = fixes[["trip_id", "vehicle_id", "time", "lon", "lat"]].merge(readings)
    roads = configured_roads(config.roads)
    recovered = {
        name: recover(fixes, roads, model=name, step_s=config.step_s).points
        for name in ("linear", "spline", "hmm")
    }
    print(f"\nFrom a fix every {FEED_EVERY_S} s, mean distance of inferred points from the truth:")
    for name, rows in (recovered | {MODEL: points}).items():
        inferred = rows[~rows["observed"]].merge(truth, on=["trip_id", "time"])
        ends = (np.array(inferred[column]) for column in ("lon_x", "lat_x", "lon_y", "lat_y"))
        print(f"{name:12} {geo.distances_m(*ends).mean():4.0f} m")
