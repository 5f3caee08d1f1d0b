"""Random numbers that depend on a trip alone, and so not on partitions, batches or retries."""

import math

import numpy as np

from trajlib.core.arrays import Floats, Ints
from trajlib.core.jit import inlined, kernel
from trajlib.core.trips import Trips

GOLDEN = 0x1E37_79B9_7F4A_7C15


@inlined
def scramble(number: int) -> int:
    """Mix the bits of an integer, as SplitMix64 does."""
    bits = np.uint64(number)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58_476D_1CE4_E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D0_49BB_1331_11EB)
    return int(np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(2)))


@inlined
def uniform(seed: int, draw: int) -> float:
    """Give a seed's `draw`th number in [0, 1)."""
    return (scramble(seed + (draw + 1) * GOLDEN) >> 9) / 2.0**53


@kernel
def trip_seeds(trips: Trips, seed: int) -> Ints:
    """Seed each trip by when and where it starts."""
    seeds = np.empty(len(trips.offsets) - 1, np.int64)
    for trip, first in enumerate(trips.offsets[:-1]):
        place = scramble(round(trips.lon[first] * 1e6)) + round(trips.lat[first] * 1e6)
        seeds[trip] = scramble(scramble(scramble(seed) + trips.time_us[first]) + scramble(place))
    return seeds


@kernel
def normal_pairs(seeds: Ints, offsets: Ints, stream: int) -> Floats:
    """Give each element of each trip two standard normal numbers, by Box and Muller's method."""
    pairs = np.empty((offsets[-1], 2), np.float32)
    for trip in range(len(seeds)):
        seed = scramble(seeds[trip] + scramble(stream))
        for i in range(offsets[trip + 1] - offsets[trip]):
            size = math.sqrt(-2 * math.log1p(-uniform(seed, 2 * i)))
            angle = 2 * math.pi * uniform(seed, 2 * i + 1)
            pairs[offsets[trip] + i] = size * math.cos(angle), size * math.sin(angle)
    return pairs
