"""A receiver's readings as the networks take them, and their hiding in training."""

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.readings import MOVING_MPS, READING_NAMES, unknown_readings
from trajlib.core.trips import Trips
from trajlib.learning.prepared import History
from trajlib.recovery.interface import StoredModel

# Of training trips: with no readings at all, and of the rest, with each one missing.
UNREAD_SHARE = 0.35
MISSING_SHARE = 0.15
END_FEATURES = ("has_speed", "speed", "is_still", "has_heading", "along", "across", "accuracy")
READING_FEATURES = 2 * len(END_FEATURES)


def learns_readings(history: History) -> dict[str, bool]:
    """Give the entry of a stored model's description that says whether its network takes them."""
    return {"takes_readings": len(next(history.dense("train", 0)).trips.readings) > 0}


def reading_width(stored: StoredModel) -> int:
    """Count the inputs that a stored network has for readings."""
    return READING_FEATURES if stored.info.get("takes_readings") else 0


def hidden_at_random(trips: Trips, rng: np.random.Generator) -> Trips:
    """Hide whole trips' readings, so that one model serves feeds with and without each."""
    if not len(trips.readings):
        return trips
    readings = trips.readings.copy()
    is_unread = rng.random(trips.size) < UNREAD_SHARE
    for name in READING_NAMES:
        is_hidden = is_unread | (rng.random(trips.size) < MISSING_SHARE)
        readings[name][np.repeat(is_hidden, np.diff(trips.offsets))] = np.nan
    return trips._replace(readings=readings)


def with_readings(features: Floats, width: int, trips: Trips, length_m: Floats | None) -> Floats:
    """Add `width` columns to the features of the gap after each fix. What is unknown is zero.

    Speeds are set against the gap's `length_m`, or else its straight line's.
    """
    if not width:
        return features
    readings = trips.readings if len(trips.readings) else unknown_readings(len(trips.lon))
    fix = np.arange(len(trips.lon))
    after = np.minimum(fix + 1, trips.offsets[ragged.row_of_each(trips.offsets) + 1] - 1)
    east_m, north_m = geo.offsets_m(trips.lon, trips.lat, trips.lon[after], trips.lat[after])
    bearing = np.arctan2(east_m, north_m)
    length_m = np.hypot(east_m, north_m) if length_m is None else length_m
    mean_mps = length_m / np.maximum((trips.time_us[after] - trips.time_us) / US_PER_S, 1) + 1
    columns = []
    for end in (readings, readings[after]):
        speed_mps = end["speed_mps"]
        angle = np.where(speed_mps < MOVING_MPS, np.nan, end["heading_deg"] * geo.RADIANS - bearing)
        briskness = np.arcsinh(np.nan_to_num(speed_mps / mean_mps, nan=1))
        described = {
            "has_speed": ~np.isnan(speed_mps),
            "speed": 2 * np.arcsinh((speed_mps + 1) / mean_mps - 1),
            "is_still": speed_mps < MOVING_MPS,
            "has_heading": ~np.isnan(angle),
            "along": 2 * briskness * (np.cos(angle) - 1),
            "across": 2 * briskness * np.sin(angle),
            "accuracy": np.log1p(end["accuracy_m"] / 10),
        }
        columns += [described[name] for name in END_FEATURES]
    return np.column_stack([features, *np.nan_to_num(columns)]).astype(np.float32)
