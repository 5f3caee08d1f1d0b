"""What a receiver says beside its position: its speed, heading and accuracy."""

import math

import numpy as np

from trajlib.core.arrays import Bools, Ints, Records
from trajlib.core.geo import RADIANS
from trajlib.core.jit import inlined

# NaN is unknown. A heading is clockwise from north, and an accuracy holds two fixes in three.
READING = np.dtype([("speed_mps", "f4"), ("heading_deg", "f4"), ("accuracy_m", "f4")])
READING_NAMES = ("speed_mps", "heading_deg", "accuracy_m")
NO_READINGS = np.empty(0, READING)  # Stands for a batch in which no fix has any.
ACCURACY_PER_SIGMA = math.sqrt(-2 * math.log(1 - 0.68))
# Below this a receiver's heading is noise, or the last one that it had.
MOVING_MPS = 1.5


def readings_at(readings: Records, fixes: Ints | Bools) -> Records:
    """Select some fixes' readings."""
    return readings[fixes] if len(readings) else readings


def unknown_readings(count: int) -> Records:
    """Give so many fixes readings that say nothing."""
    return np.full(count * len(READING_NAMES), np.nan, np.float32).view(READING)


@inlined
def speed_at(readings: Records, fix: int) -> float:
    """Give a fix's speed, or NaN."""
    return float(readings[fix].speed_mps) if len(readings) else math.nan


@inlined
def heading_at(readings: Records, fix: int) -> float:
    """Give a fix's heading in radians, or NaN if it has none or is too slow to have one."""
    if not len(readings) or readings[fix].speed_mps < MOVING_MPS:
        return math.nan
    return float(readings[fix].heading_deg * RADIANS)


@inlined
def noise_at(readings: Records, fix: int, least_m: float) -> float:
    """Give a fix's standard deviation. Receivers flatter themselves, so they can only raise it."""
    if len(readings) and readings[fix].accuracy_m > least_m * ACCURACY_PER_SIGMA:
        return float(readings[fix].accuracy_m / ACCURACY_PER_SIGMA)
    return least_m
