"""Dense fleets, and the sampling patterns by which the radius benchmarks thin them."""

import datetime
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import trajlib
from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic, drive_day
from trajlib.simulate.receiver import observe

COLUMNS = ["trip_id", "time", "lon", "lat"]
DATE = datetime.date(2025, 6, 2)
BANDS_S = [0, 10, 20, 45, 80, 160, 320, 1800]

type Pattern = Callable[[np.random.Generator, int], Floats]
# Each draws a number of gaps, in seconds. A gap of 0 keeps the next dense fix.
PATTERNS: dict[str, Pattern] = {
    "every 30 s": lambda _, count: np.full(count, 30.0),
    "every 60 s": lambda _, count: np.full(count, 60.0),
    "every 120 s": lambda _, count: np.full(count, 120.0),
    "exponential, 60 s": lambda rng, count: rng.exponential(60, count),
    "uniform, 15 to 600 s": lambda rng, count: rng.uniform(15, 600, count),
    "45 s and 240 s in turn": lambda _, count: np.resize([45.0, 240.0], count),
    "outages of 20 to 80 s": lambda rng, n: rng.uniform(20, 80, n) * (rng.random(n) < 0.15),
    "outages of 20 to 300 s": lambda rng, n: rng.uniform(20, 300, n) * (rng.random(n) < 0.1),
}


def move_to_one_date(fixes: pd.DataFrame) -> pd.DataFrame:
    """Move each trip by whole days to DATE, and sort the fixes."""
    start = fixes.groupby("trip_id")["time"].transform("min")
    shift = start.dt.tz_convert("UTC").dt.floor("D") - pd.Timestamp(DATE, tz="UTC")
    moved = fixes.assign(time=fixes["time"] - shift, trip_id=fixes["trip_id"].astype(str))
    return moved[COLUMNS].sort_values(["trip_id", "time"], ignore_index=True)


def simulate_fleet(seed: int) -> tuple[pd.DataFrame, trajlib.Network]:
    """Return a simulated fleet's fix for every second, and its map."""
    with tempfile.TemporaryDirectory() as directory:
        city.write_city(Path(directory, "roads.osm.pbf"))
        roads = trajlib.read_roads(Path(directory, "roads.osm.pbf"))
    truth = drive_day(Traffic(roads, seed=seed), DATE, city.TIMEZONE, taxis=50, trips_each=12)
    return observe(truth, every_s=1), roads


def select_fixes(dense: pd.DataFrame, pattern: Pattern) -> Bools:
    """Return which of the sorted `dense` fixes `pattern` keeps. It keeps both ends of a trip."""
    rng = np.random.default_rng(0)
    seconds = (dense["time"] - dense["time"].min()).dt.total_seconds().to_numpy()
    is_kept = np.zeros(len(dense), bool)
    for rows in dense.groupby("trip_id").indices.values():
        trip_s = seconds[rows]
        index = 0
        for gap_s in pattern(rng, len(rows)):
            is_kept[rows[index]] = True
            index = max(index + 1, int(np.searchsorted(trip_s, trip_s[index] + gap_s)))
            if index >= len(rows):
                break
        is_kept[rows[-1]] = True
    return is_kept


def recover_hidden_fixes(
    dense: pd.DataFrame, roads: trajlib.Network | None, pattern: Pattern
) -> pd.DataFrame:
    """Return the `points` at the times of all `dense` fixes, each with its `error_m`."""
    is_kept = select_fixes(dense, pattern)
    points = trajlib.recover(dense[is_kept], roads, at=dense[~is_kept], timezone="UTC").points
    points = points.merge(dense, on=["trip_id", "time"], suffixes=("", "_true"))
    ends = (np.array(points[name]) for name in ("lon", "lat", "lon_true", "lat_true"))
    return points.assign(error_m=geo.distances_m(*ends))
