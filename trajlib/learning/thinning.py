"""Hides fixes of dense trips, as the papers do. Both ends of a trip always stay."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import kernel
from trajlib.core.seeding import trip_seeds, uniform
from trajlib.core.trips import Trips

PATTERNS = ("random", "uniform", "block")
RANDOM, UNIFORM, BLOCK = range(3)
LONGEST_MEAN_GAP_S = 300.0


class Thinning(NamedTuple):
    """What was drawn for each trip, and which fixes that leaves."""

    pattern: Ints
    one_in: Floats
    is_seen: Bools


def thin(
    trips: Trips, patterns: Mapping[Any, float], one_in: Sequence[float], seed: int
) -> Thinning:
    """Draw a pattern by its weight and a rate for each trip, and apply them.

    With no `one_in` to choose from, rates run log-uniformly from one fix in two to one every five
    minutes, whatever the trip's own interval.
    """
    weights = np.cumsum([patterns.get(name, 0.0) for name in PATTERNS])
    return _thin(trips, trip_seeds(trips, seed), weights / weights[-1], np.array(one_in, float))


@kernel
def _thin(trips: Trips, seeds: Ints, cumulative_weights: Floats, rates: Floats) -> Thinning:
    pattern = np.empty(len(seeds), np.int64)
    one_in = np.empty(len(seeds))
    is_seen = np.ones(len(trips.time_us), np.bool_)
    for trip, seed in enumerate(seeds):
        first, last = trips.offsets[trip], trips.offsets[trip + 1] - 1
        pattern[trip] = (cumulative_weights <= uniform(seed, 0)).sum()
        if len(rates):
            one_in[trip] = rates[int(uniform(seed, 1) * len(rates))]
        else:
            interval_s = (
                max(trips.time_us[last] - trips.time_us[first], 1) / US_PER_S / max(last - first, 1)
            )
            one_in[trip] = 2 * max(LONGEST_MEAN_GAP_S / interval_s / 2, 1.0) ** uniform(seed, 1)
        inner = is_seen[first + 1 : max(last, first + 1)]
        wanted = int(len(inner) / one_in[trip])
        head = int(uniform(seed, 2) * (wanted + 1))
        for i in range(len(inner)):
            if pattern[trip] == UNIFORM:
                inner[i] = int((i + 1) / one_in[trip]) > int(i / one_in[trip])
            elif pattern[trip] == BLOCK:
                inner[i] = i < head or i >= len(inner) - wanted + head
            else:
                inner[i] = uniform(seed, 3 + i) * (len(inner) - i) < wanted
                wanted -= inner[i]
    return Thinning(pattern, one_in, is_seen)
