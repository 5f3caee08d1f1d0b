"""What the network knows of a gap as a whole. All of it comes from the sparse fixes."""

from typing import Any

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.recovery.interface import StoredModel
from trajlib_models.common.readings import reading_width, with_readings

HARMONICS = (1, 2, 3, 4)  # Of the day.
WEEKEND_FROM_HOUR = 120
# Stored networks take them in this order. A sign and a number name a neighbouring gap.
GAP_FEATURE_NAMES = (
    *("elapsed", "length", "briskness", "straightness", "uncertainty"),
    *(
        f"{name}{step:+}"
        for step in (-1, 1)
        for name in ("exists", "elapsed", "length", "briskness")
    ),
    *("briskness-2", "briskness+2", "trip_briskness", "trip_duration"),
    *("soon_after_start", "soon_before_end", "near_start", "near_end"),
    *("snap_before", "snap_after", "is_weekend"),
    *(f"{wave}{turns}" for turns in HARMONICS for wave in ("sin", "cos")),
)


def gap_width(stored: StoredModel) -> int:
    """Count the features that a stored network takes of a gap."""
    return len(GAP_FEATURE_NAMES) + reading_width(stored)


def _log(values: Any, floor: float, usual: float) -> Any:
    return np.log((values + floor) / usual, dtype=np.float32)


def gap_features(
    trips: Trips,
    routes: Routes,
    fixes: Places,
    snap_m: Floats,
    usual_s: Floats,
    uncertainty_m: Floats,
    hours: Floats,
    readings_taken: int,
) -> Floats:
    """Give a row for the gap after each fix. That of a trip's last fix means nothing."""
    trip = ragged.row_of_each(trips.offsets)
    fix = np.arange(len(trip))
    first, last = trips.offsets[:-1][trip], trips.offsets[1:][trip] - 1
    after: Ints = np.minimum(fix + 1, last)
    time_s = (trips.time_us - trips.time_us[first]) / US_PER_S
    route_m = routes.legs["route_m"][fixes.leg] + fixes.along_m - routes.legs["from_m"][fixes.leg]
    elapsed_s = time_s[after] - time_s
    length_m = np.maximum(route_m[after] - route_m, 0)
    straight_m = geo.distances_m(trips.lon, trips.lat, trips.lon[after], trips.lat[after])
    is_gap = (fix < last) & (elapsed_s <= MAX_GAP_US / US_PER_S)

    own = {
        "elapsed": _log(elapsed_s, 1, 100),
        "length": _log(length_m, 20, 500),
        "briskness": _log(usual_s, 5, 5) - _log(elapsed_s, 5, 5),
    }
    columns = own | {
        "straightness": _log(straight_m, 20, 20) - _log(length_m, 20, 20),
        "uncertainty": _log(uncertainty_m, 10, 20),
    }
    for step in (-1, 1, -2, 2):
        other = np.clip(fix + step, 0, max(len(fix) - 1, 0))
        exists = (fix + step >= first) & (fix + step < last) & is_gap[other]
        columns[f"exists{step:+}"] = exists
        for name in own if abs(step) == 1 else ["briskness"]:
            columns[f"{name}{step:+}"] = own[name][other] * exists
    trip_usual_s = np.bincount(trip, usual_s * is_gap)[trip]
    trip_s = np.bincount(trip, elapsed_s * is_gap)[trip]
    columns |= {
        "trip_briskness": _log(trip_usual_s, 5, 5) - _log(trip_s, 5, 5),
        "trip_duration": _log(np.minimum(trip_s, 7200), 30, 700),
        # How near the trip's ends are, where passengers get in and out.
        "soon_after_start": np.exp(-time_s / 120),
        "soon_before_end": np.exp(-(time_s[last] - time_s[after]) / 120),
        "near_start": np.exp(-np.maximum(route_m, 0) / 60),
        "near_end": np.exp(-np.maximum(route_m[last] - route_m[after], 0) / 60),
        "snap_before": _log(snap_m, 3, 8),
        "snap_after": _log(snap_m[after], 3, 8),
        "is_weekend": hours >= WEEKEND_FROM_HOUR,
    }
    angle = hours.astype(np.float32) * np.float32(2 * np.pi / 24)
    for turns in HARMONICS:
        columns[f"sin{turns}"], columns[f"cos{turns}"] = (
            np.sin(turns * angle),
            np.cos(turns * angle),
        )
    features = np.array([columns[name] for name in GAP_FEATURE_NAMES], np.float32).T
    return with_readings(features, readings_taken, trips, length_m)
