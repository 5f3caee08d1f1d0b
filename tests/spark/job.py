"""Runs the real job in the tests' Spark session, and reads its tables without Spark."""

import re

import pandas as pd
import yaml
from deltalake import DeltaTable

from trajlib.cli import main
from trajlib.simulate import city
from trajlib.simulate.scenario import COLUMNS

DATA_TABLES = ("points", "trips", "traversals", "rejects", "edge_speeds", "map_issues")
DATA_TABLES += ("stays", "vehicle_days")


def drive(start, places, every_s=60, **ids):
    """Fixes at metres east and north of the simulated city's centre."""
    lon, lat = city.to_degrees(*zip(*places, strict=True))
    seconds = [every_s * i for i in range(len(places))] if isinstance(every_s, int) else every_s
    time = pd.Timestamp(start, tz=city.TIMEZONE) + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame(
        {"trip_id": "t", "vehicle_id": "v", **ids, "time": time, "lon": lon, "lat": lat}
    )


class Job:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = {"city": "o'sim", "timezone": city.TIMEZONE, "warehouse": "warehouse"}
        self.settings |= {"feed": {"path": "feed", "columns": COLUMNS}, **settings}

    def write(self, content, name="feed/fixes.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return path

    def arguments(self, date, *overrides, until=None):
        """An override that starts with -- is an option."""
        config = self.write(yaml.safe_dump(self.settings), "city.yaml")
        dates = [*(["--date", str(date)] if date else []), "--until", str(until or date)]
        options = (o if o.startswith("--") else f"--set={o}" for o in overrides)
        return ["--config", str(config), *dates, *options]

    def run(self, date, *overrides, until=None):
        return main(["recover", *self.arguments(date, *overrides, until=until)])

    def is_whole(self, date):
        """The rule that docs/operations.md gives readers."""
        runs = self.read("runs").dropna(subset="write_started_at").sort_values("write_started_at")
        return runs[runs.date == date].status.tolist()[-1:] == ["succeeded"]

    def delta(self, table, warehouse="warehouse"):
        return DeltaTable(self.folder / warehouse / table)

    def read(self, table, warehouse="warehouse"):
        arrow = self.delta(table, warehouse).to_pyarrow_dataset().to_table()
        return arrow.to_pandas(integer_object_nulls=True)

    def contents(self, warehouse="warehouse", without=()):
        """The data tables, in a form that compares equal between runs."""
        frames = (
            self.read(table, warehouse)
            .drop(columns=["run_id", "filed_date", *without], errors="ignore")
            .sort_index(axis=1)
            for table in DATA_TABLES
        )
        rows = (map(repr, frame.itertuples(index=False, name=None)) for frame in frames)
        return [sorted(re.sub(r"'[^']*/feed/", "'", row) for row in table) for table in rows]

    def stray_files(self, warehouse="warehouse"):
        """The data files that no commit has ever named."""
        root = self.folder / warehouse
        log = "".join(commit.read_text() for commit in root.glob("*/_delta_log/*.json"))
        return [file for file in root.rglob("part-*.parquet") if file.name not in log]
