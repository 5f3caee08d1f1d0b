"""Counts of rounded values, which add up across tasks and still give a median."""

import math
from collections import Counter

import numpy as np

from trajlib.core.arrays import Floats


def counts_of(values: Floats) -> dict[float, int]:
    """Count each value but NaN."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def median(counts: Counter[float]) -> float | None:
    """Give the middle of some counted values."""
    if not counts:
        return None
    values = sorted(counts)
    so_far = np.cumsum([counts[value] for value in values])
    return values[int(np.searchsorted(so_far, so_far[-1] / 2))]


def mean(counts: Counter[float]) -> float | None:
    """Give the mean of some counted values, to two decimals."""
    total = math.fsum(value * count for value, count in counts.items())
    return round(total / counts.total(), 2) if counts else None
