"""The physical invariants that a run checks on the rows that it writes."""

from collections import Counter

import numpy as np
import pyarrow as pa

from trajlib.cleaning.faults import NOISE_ALLOWANCE_M
from trajlib.core import geo
from trajlib.core.arrays import Records
from trajlib.core.columns import to_numpy

# A route's ends are snapped to the road, which can add a fix's noise at each of them.
ROUTE_ALLOWANCE_M = 3 * NOISE_ALLOWANCE_M
DESCRIPTIONS = {
    "impossible_steps": "steps between fixes have a route that needs over cleaning.max_speed_mps",
    "invalid_points": "rows of points are off the globe, or have a radius that is not positive",
    "impossible_edge_speeds": "rows of edge_speeds have a mean speed over cleaning.max_speed_mps",
    "invalid_vehicle_days": "rows of vehicle_days have a negative time or distance",
}


def check_steps(steps: Records, max_speed_mps: float) -> Counter[str]:
    """Count the STEPs whose route a car cannot drive in the time."""
    is_impossible = steps["before_m"] > max_speed_mps * steps["before_s"] + ROUTE_ALLOWANCE_M
    return Counter(impossible_steps=int(is_impossible.sum()))


def check_rows(table_name: str, rows: pa.Table, max_speed_mps: float) -> Counter[str]:
    """Count the `rows` of a table that violate an invariant, by their key in DESCRIPTIONS."""
    match table_name:
        case "points":
            lon, lat, radius_m = (to_numpy(rows[name]) for name in ("lon", "lat", "radius90_m"))
            is_invalid = ~geo.is_position(lon, lat) | (radius_m <= 0)
            return Counter(invalid_points=int(is_invalid.sum()))
        case "edge_speeds":
            length_m, duration_s = (to_numpy(rows[name]) for name in ("length_m", "duration_s"))
            is_impossible = length_m > max_speed_mps * duration_s + ROUTE_ALLOWANCE_M
            return Counter(impossible_edge_speeds=int(is_impossible.sum()))
        case "vehicle_days":
            names = ("driving_s", "waiting_s", "off_s", "length_m")
            is_negative = np.any([to_numpy(rows[name]) < 0 for name in names], axis=0)
            return Counter(invalid_vehicle_days=int(is_negative.sum()))
    return Counter()


def describe_violations(violations: Counter[str]) -> list[str]:
    """Return a warning for each invariant that is violated."""
    return [
        f"{count:,} {DESCRIPTIONS[name]}. Treat those rows as wrong, and try `--model hmm`."
        for name, count in sorted(violations.items())
        if count
    ]
