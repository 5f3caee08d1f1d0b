"""Turns true positions into what a fleet's loggers report: sparse, noisy and dirty."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from trajlib.core import geo
from trajlib.core.arrays import Floats

NOISE_MEMORY_S = 20.0
REFLECTED_SHARE = 0.02
REFLECTED_SIGMAS = 3.0
DOPPLER_MPS = 0.3
STILL_MPS = 0.8  # Below this a receiver reports no speed, and -1 for its heading.
MISSING_SHARE = 0.02
STUCK_COMPASS_ENDING = "13"  # Of a vehicle's id.


def observe(
    truth: pd.DataFrame,
    *,
    every_s: int,
    noise_m: float = 5.0,
    seed: int = 0,
    with_readings: bool = False,
) -> pd.DataFrame:
    """Report each trip's ends and every so many seconds, with an error that drifts."""
    rng = np.random.default_rng(seed)
    memory = np.exp(-1 / NOISE_MEMORY_S)
    error = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(2, len(truth))))
    is_reflected = rng.random(len(truth)) < REFLECTED_SHARE
    error += is_reflected * rng.normal(0, REFLECTED_SIGMAS, error.shape)
    east_m, north_m = geo.metres_per_degree(truth["lat"].mean())
    fixes = truth.filter(["trip_id", "vehicle_id", "time", "occupied"]).assign(
        lon=(truth["lon"] + noise_m * error[0] / east_m).round(6),
        lat=(truth["lat"] + noise_m * error[1] / north_m).round(6),
    )
    if with_readings:
        fixes = fixes.assign(**_readings(truth, noise_m * np.hypot(*error), rng))
    trips = truth.groupby("trip_id", sort=False)
    is_reported = (trips.cumcount() % every_s == 0) | (trips.cumcount(ascending=False) == 0)
    return fixes[is_reported].reset_index(drop=True)


def _readings(truth: pd.DataFrame, error_m: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Give speeds, headings and accuracies that lag, wander, go missing or stick."""
    trips = truth.groupby("trip_id", sort=False)
    metres_per_degree = geo.metres_per_degree(truth["lat"].mean())
    east_mps, north_mps = (
        trips[axis].diff().fillna(0).to_numpy() * metres + rng.normal(0, DOPPLER_MPS, len(truth))
        for axis, metres in zip(("lon", "lat"), metres_per_degree, strict=True)
    )
    speed_mps = np.hypot(east_mps, north_mps)
    heading_deg = np.degrees(np.arctan2(east_mps, north_mps)).round() % 360
    is_still = speed_mps < STILL_MPS
    has_stuck_compass = truth["vehicle_id"].str.endswith(STUCK_COMPASS_ENDING).to_numpy()
    is_missing = rng.random(len(truth)) < MISSING_SHARE
    accuracy_m = (3 + 0.6 * error_m) * rng.lognormal(0, 0.3, len(truth))
    return {
        "speed_mps": np.select([is_missing, is_still], [np.nan, 0], speed_mps.round(1)),
        "heading_deg": np.select([has_stuck_compass, is_missing | is_still], [0, -1], heading_deg),
        "accuracy_m": accuracy_m.round(),
    }


def dirty_csv(fixes: pd.DataFrame, *, dirty_share: float = 0.02, seed: int = 0) -> str:
    """Write fixes as a CSV in no order, with equal numbers of six kinds of bad row added."""
    rng = np.random.default_rng(seed)

    def some() -> pd.DataFrame:
        return fixes.sample(int(len(fixes) * dirty_share / 6), random_state=rng)

    def a_moment_later(rows: pd.DataFrame) -> pd.Series:
        return rows["time"] + pd.Timedelta(seconds=1)

    faults = [
        some(),
        some().assign(lat=lambda rows: (rows["lat"] + 0.03).round(6)),
        some().assign(lon=lambda rows: (rows["lon"] + 0.2).round(6), time=a_moment_later),
        some().assign(lon=0.0, lat=0.0, time=a_moment_later),
        some().assign(lat=np.nan, time=a_moment_later),
    ]
    iso = "%Y-%m-%dT%H:%M:%SZ"
    header, *lines = pd.concat([fixes, *faults]).to_csv(index=False, date_format=iso).splitlines()
    cut_short = some().to_csv(index=False, header=False, date_format=iso).splitlines()
    lines += [line[: len(line) // 2] for line in cut_short]
    return "\n".join([header, *rng.permutation(lines), ""])
