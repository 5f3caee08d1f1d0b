"""What the benchmarks share: their arguments, Porto's history, and running the real job."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deltalake import DeltaTable

JOBS = Path(__file__).resolve().parent.parent / "jobs"
PORTO_STEP_S = 15
MAY = ("--date", "2014-05-01", "--until", "2014-05-31")
NIGHT = ("--date", "2014-06-15")
STAGES = ["setup_s", "clean_s", "recover_s", "write_s"]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Start a parser with the two locations that every benchmark needs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bench", type=Path, help="the folder of prepare.py and the scorers")
    parser.add_argument("out", type=Path, help="the folder that prepare.py filled")
    return parser


def history_fixes(out: Path, month: str, trips: int) -> pd.DataFrame:
    """Read trips of 41 to 100 fixes from a month of history, which no benchmark scores."""
    rows = pd.read_csv(out / "porto" / "history" / f"{month}.csv")
    rows = rows[rows["POLYLINE"].str.count(r"\],").between(40, 99)].head(trips)
    lines = [np.array(json.loads(text)) for text in rows["POLYLINE"]]
    counts = [len(line) for line in lines]
    slot = np.concatenate([np.arange(count) for count in counts])
    seconds = rows["TIMESTAMP"].to_numpy().repeat(counts) + PORTO_STEP_S * slot
    lon, lat = np.concatenate(lines).T
    times = pd.to_datetime(seconds, unit="s", utc=True).as_unit("us")
    trip_id = rows["TRIP_ID"].astype(str).to_numpy().repeat(counts)
    vehicle_id = rows["TAXI_ID"].astype(str).to_numpy().repeat(counts)
    return pd.DataFrame(
        {"trip_id": trip_id, "vehicle_id": vehicle_id, "time": times, "lon": lon, "lat": lat}
    )


def timed(*command: Any, cwd: Path | None = None) -> float:
    """Run a command quietly, and give its wall seconds."""
    start = time.perf_counter()
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return round(time.perf_counter() - start, 1)


def submit(job: str, config: Path, *options: str) -> float:
    """Run one of the jobs through a bare spark-submit, and give its wall seconds."""
    return timed("spark-submit", JOBS / job, "--config", config, *options)


def last_json(*command: Any) -> Any:
    """Run a scorer, and read the line of JSON that it prints last."""
    printed = subprocess.check_output([sys.executable, "-Wignore", *map(str, command)], text=True)
    return json.loads(printed.splitlines()[-1])


def read_table(out: Path, scenario: str, table: str) -> pd.DataFrame:
    """Read one of a Porto scenario's tables."""
    path = out / "porto" / "warehouse" / scenario / table
    return DeltaTable(path).to_pyarrow_dataset().to_table().to_pandas()
