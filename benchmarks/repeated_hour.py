"""Scores the placing of local times in the repeated hour, on Porto's trips joined into shifts."""

import json

import numpy as np
import pandas as pd
from scenarios import PORTO_STEP_S, arguments, history_fixes

import trajlib

ZONE, CHANGE = "Europe/Lisbon", pd.Timestamp("2013-10-27 01:00", tz="UTC")
TAXIS, NEAREST = 300, 5
ORDERS = {
    "time": lambda fixes: fixes.sort_values("time"),
    "vehicle and time": lambda fixes: fixes.sort_values(["vehicle_id", "time"]),
    "none": lambda fixes: fixes.sample(frac=1, random_state=0),
}


def drive_shifts(tracks: list[np.ndarray], pause_s: float) -> pd.DataFrame:
    """Have each taxi drive one trip after another, each starting near where the last ended."""
    rng, parts = np.random.default_rng(1), []
    tracks = [*tracks, *(track[::-1] for track in tracks)]
    starts = np.array([track[0] for track in tracks])
    for taxi in range(TAXIS):
        now_s, track = rng.integers(-7200, -6600), tracks[rng.integers(len(tracks))]
        while now_s < 7200:
            seconds = now_s + PORTO_STEP_S * np.arange(len(track)) + rng.integers(0, 2, len(track))
            parts.append(np.c_[np.full(len(track), taxi), seconds, track])
            now_s = seconds[-1] + PORTO_STEP_S + int(rng.exponential(pause_s))
            nearest = np.argsort(np.hypot(*(starts - track[-1]).T))
            track = tracks[rng.choice(nearest[1 : 1 + NEAREST])]
    rows = pd.DataFrame(np.concatenate(parts), columns=["vehicle_id", "time", "lon", "lat"])
    time = CHANGE + pd.to_timedelta(rows["time"], unit="s")
    return rows.assign(time=time, trip_id=rows["vehicle_id"].astype(int).astype(str))


def score(fixes: pd.DataFrame) -> dict[str, float]:
    """Give the share of the two passes' fixes that are placed, and the count placed wrongly."""
    local = fixes.assign(time=fixes["time"].dt.tz_convert(ZONE).dt.tz_localize(None))
    result = trajlib.recover(local, step_s=None, timezone=ZONE)
    seen = result.points[["trip_id", "time", "raw_lon"]].rename(columns={"raw_lon": "lon"})
    wrong = len(seen) - len(seen.merge(fixes[list(seen)].drop_duplicates()))
    repeated = (local["time"].dt.hour == 1).sum()
    placed = repeated - (result.rejects["reason"] == "ambiguous_time").sum()
    return {"placed": round(placed / repeated, 3), "wrong_count": wrong}


if __name__ == "__main__":
    real = history_fixes(arguments(__doc__).parse_args().out, "2013-11", 3000)
    real_tracks = [trip[["lon", "lat"]].to_numpy() for _, trip in real.groupby("trip_id")]
    for pause in (0, 300, 1800):
        shifts = drive_shifts(real_tracks, pause)
        loggers = {f"{PORTO_STEP_S * n} s": shifts[::n] for n in (1, 4, 8)}
        loggers["no beat"] = shifts.sample(frac=0.25, random_state=0)
        for order, sort_rows in ORDERS.items():
            scores = {name: score(sort_rows(feed)) for name, feed in loggers.items()}
            print(json.dumps({"pause_s": pause, "order": order} | scores))
