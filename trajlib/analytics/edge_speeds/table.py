"""Aggregates timed traversals by edge and local hour, into the columns of `edge_speeds`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trajlib.core.arrays import Ints, Records
from trajlib.core.clocks import QUARTER_US, US_PER_DAY, utc_offsets_us
from trajlib.core.columns import factorize

# The fields are integers, whose sums do not depend on the order of the trips.
TIMED_TRAVERSAL = np.dtype(
    [
        ("edge_id", "i8"),
        ("quarter", "i4"),  # The start of its local hour, in quarters of an hour since 1970.
        ("length_cm", "i4"),
        ("duration_ms", "i4"),  # 0 if it cannot be timed.
        ("is_inferred", "?"),
    ]
)
QUANTILES = {"speed_p15_mps": 0.15, "speed_p50_mps": 0.5, "speed_p85_mps": 0.85}


def to_local_quarters(quarter: Ints, timezone: str) -> Ints:
    """Convert quarters of an hour since 1970 to quarters since midnight on the local clock."""
    if not len(quarter):
        return quarter
    # There are far fewer distinct quarters than traversals, so each quarter is converted once.
    span_us = np.arange(quarter.min(), quarter.max() + 1) * QUARTER_US
    clock_us = span_us + utc_offsets_us(span_us, timezone)
    return (clock_us % US_PER_DAY // QUARTER_US)[quarter - quarter.min()]


def split_into_buckets(rows: Records, bucket_count: int) -> list[Records]:
    """Split TIMED_TRAVERSAL `rows`, so that all those of one edge are in the same bucket."""
    if bucket_count == 1:
        return [rows]
    # An edge file's ids may all be multiples of something, but hardly of this prime.
    bucket = (rows["edge_id"] % 1_000_003 % bucket_count).astype(np.uint16)
    ends = np.cumsum(np.bincount(bucket, minlength=bucket_count))
    return np.split(rows.take(np.argsort(bucket, kind="stable")), ends[:-1])


def aggregate_by_edge_and_hour(rows: Records, timezone: str) -> dict[str, Any]:
    """Return the columns of `edge_speeds` for one date's TIMED_TRAVERSAL `rows`. NaN means null."""
    edge, edge_ids = factorize(rows["edge_id"])
    group, keys = factorize(edge << 32 | rows["quarter"].astype(np.uint32))
    quarter = keys.astype(np.int32).astype(np.int64)
    is_timed = rows["duration_ms"] > 0
    timed_group = group[is_timed]
    length_cm, duration_ms, is_inferred = (
        rows[name][is_timed] for name in ("length_cm", "duration_ms", "is_inferred")
    )

    def sum_by_group(values: NDArray[Any] | None) -> NDArray[Any]:
        return np.bincount(timed_group, values, len(keys))

    timed_count = sum_by_group(None)
    # One sort of integers orders the traversals by group, and within it by speed.
    speed_mmps = np.rint(length_cm * 1e4 / duration_ms).astype(np.int64)
    speed_mps = np.r_[np.sort(timed_group << 32 | speed_mmps).astype(np.int32), 0] / 1000
    first = np.cumsum(timed_count) - timed_count
    nan_if_untimed = np.where(timed_count > 0, 1, np.nan)

    def compute_quantile(share: float) -> NDArray[Any]:
        rank = share * np.maximum(timed_count - 1, 0)
        below, above = (speed_mps[first + end(rank).astype(int)] for end in (np.floor, np.ceil))
        return (below + rank % 1 * (above - below)).round(3) * nan_if_untimed

    columns = {
        "edge_id": edge_ids[keys >> 32],
        "hour": to_local_quarters(quarter, timezone) // 4,
        "hour_start": quarter * QUARTER_US,
        "traversals": np.bincount(group),
        "timed_traversals": timed_count,
        **{name: compute_quantile(share) for name, share in QUANTILES.items()},
        "length_m": sum_by_group(length_cm) / 100,
        "duration_s": sum_by_group(duration_ms) / 1000,
        "inferred_share": sum_by_group(is_inferred) / (timed_count * nan_if_untimed),
    }
    order = np.lexsort((columns["edge_id"], columns["hour_start"]))
    return {name: values[order] for name, values in columns.items()}
