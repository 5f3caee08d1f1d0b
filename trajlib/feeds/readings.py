"""Reads a feed's speeds, headings and accuracies into our units."""

import math

import numpy as np
import pyarrow as pa

from trajlib.core.arrays import Floats, Records
from trajlib.core.columns import to_numpy
from trajlib.core.readings import NO_READINGS, READING_NAMES, unknown_readings
from trajlib.feeds.values import read_numbers

ROLES = ("speed", "heading", "accuracy")  # As a config names READING_NAMES.
MPS_PER_UNIT = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "knots": 1852 / 3600}
DEGREES_PER_UNIT = {"compass": 1.0, "radians": 180 / math.pi}
# Loggers write -1, 0, 255, 999 and the like for what they do not know.
UNKNOWN_HEADING = -1
FASTEST_MPS = 70.0
WIDEST_ACCURACY_M = 5000.0


def parse_readings(rows: pa.Table, speed_unit: str, heading_unit: str) -> dict[str, Floats]:
    """Give a column of READING_NAMES for each of ROLES that the rows have. NaN is unknown."""
    given = {role: read_numbers(rows[role]) for role in ROLES if role in rows.column_names}
    columns = {}
    if "speed" in given:
        speed_mps = given["speed"] * MPS_PER_UNIT[speed_unit]
        columns["speed_mps"] = _within(speed_mps, 0, FASTEST_MPS)
    if "heading" in given:
        heading = np.where(given["heading"] == UNKNOWN_HEADING, np.nan, given["heading"])
        columns["heading_deg"] = _within(heading * DEGREES_PER_UNIT[heading_unit], -180, 360) % 360
    if "accuracy" in given:
        columns["accuracy_m"] = _within(given["accuracy"], 0.01, WIDEST_ACCURACY_M)
    return columns


def _within(values: Floats, least: float, most: float) -> Floats:
    return np.where((values >= least) & (values <= most), values, np.nan).astype(np.float32)


def readings_of(fixes: pa.Table) -> Records:
    """Gather what `parse_readings` gave, for kernels."""
    if not (present := [name for name in READING_NAMES if name in fixes.column_names]):
        return NO_READINGS
    readings = unknown_readings(len(fixes))
    for name in present:
        readings[name] = to_numpy(fixes[name])
    return readings
