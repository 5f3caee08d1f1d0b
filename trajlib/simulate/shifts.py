"""Turns a simulated day's separate trips into taxis' whole shifts, hired and empty."""

import numpy as np
import pandas as pd

WAITING_SHARE = 0.5  # Of the empty runs. The others end at a passenger who hails the taxi.


def with_fares(truth: pd.DataFrame) -> pd.DataFrame:
    """Add `occupied`: each taxi's trips are a fare and an empty run to the next, in turn."""
    starts_trip = truth["trip_id"] != truth["trip_id"].shift()
    return truth.assign(occupied=starts_trip.groupby(truth["vehicle_id"]).cumsum() % 2)


def as_shifts(truth: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Give every second of each taxi's shift, with `occupied`. Its `trip_id` is the taxi's."""
    rng = np.random.default_rng(seed)
    truth = with_fares(truth)
    pause_s = (truth["time"].shift(-1) - truth["time"]).dt.total_seconds()
    is_waiting = (truth["vehicle_id"] == truth["vehicle_id"].shift(-1)) & (truth["occupied"] == 0)
    is_waiting &= rng.random(len(truth)) < WAITING_SHARE
    shifts = truth.loc[truth.index.repeat(pause_s.where(is_waiting, 1).astype(int))]
    by_taxi = shifts.groupby("vehicle_id")
    time = by_taxi["time"].transform("first") + pd.to_timedelta(by_taxi.cumcount(), unit="s")
    return shifts.assign(trip_id=shifts["vehicle_id"], time=time.dt.as_unit("us")).reset_index(
        drop=True
    )
