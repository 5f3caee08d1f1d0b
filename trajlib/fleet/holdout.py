"""Hides fixes from a copy of some trips and recovers them, so that a date can score itself.

The sample is the trips that come first in an order that each trip's own ids and fixes decide. The
first of any parts' firsts are therefore the first of the whole, however the feed is cut.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.cleaning.vetting import as_seen
from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.columns import codes_of, encoded
from trajlib.core.seeding import trip_seeds
from trajlib.core.trips import MAX_GAP_US, Context, Trips
from trajlib.recovery.baselines import Hmm, Linear
from trajlib.recovery.interface import Queries
from trajlib.recovery.queries import at_dense_times, share_of_gap
from trajlib.recovery.radii import RADIUS90_PER_SIGMA
from trajlib.recovery.recoverer import Recoverer

MOST_HIDDEN = 3000  # For each date.
# Every vehicle gives this many fixes before any gives more, so that the sample spans the fleet.
FIXES_PER_ROUND = 100
LONGEST_COPY_FIXES = 100
ONE_IN = np.array([2, 2, 3, 4])  # Most gaps should be as near to the feed's own as they can.
RANKS = 1 << 32

PLACE_IN_ORDER = [("day", "i8"), ("round", "i8"), ("rank", "i8"), ("seed", "i8")]
HIDDEN = np.dtype(
    PLACE_IN_ORDER
    + [(name, "f8") for name in ("gap_s", "share", "radius_m", "error_m", "linear_m", "hmm_m")]
    + [("noise_radius_m", "f8")]  # The part of `radius_m` that is the receiver's noise.
    + [("is_last_gap", "?")]
)


class Candidates(NamedTuple):
    """Trips that may be sampled."""

    trips: Trips
    context: Context
    day: Ints
    group: pa.ChunkedArray  # The id by which the feed is cut: the trip's, or else the vehicle's.


def hidden_fixes(recoverer: Recoverer, candidates: Candidates) -> Records:
    """Give a HIDDEN row for each fix that is hidden, of each date's first trips."""
    rows, order = _first_trips(candidates)
    if not len(rows):
        return np.empty(0, HIDDEN)
    dense, is_seen = _copies(candidates.trips.take(rows), order["seed"])
    sparse = as_seen(dense, is_seen)
    queries, fix = at_dense_times(sparse, dense)
    context = {name: values[rows] for name, values in candidates.context.items()}
    is_hidden = queries.is_inferred(sparse)

    def misses(model: Recoverer) -> tuple[Floats, Floats]:
        answer = model.answer(sparse, queries, context)
        lon, lat, *_ = answer.positions
        error_m = geo.distances_m(lon, lat, dense.lon[fix], dense.lat[fix])
        return error_m[is_hidden], answer.recovery.radius90_m[is_hidden]

    setup = recoverer.setup
    hidden = np.zeros(is_hidden.sum(), HIDDEN)
    hidden[list(order.dtype.names or ())] = order[ragged.row_of_each(queries.offsets)[is_hidden]]
    hidden["gap_s"] = gaps_s(sparse, queries)[is_hidden]
    hidden["share"] = share_of_gap(sparse.time_us, queries.fix, queries.time_us)[is_hidden]
    last_fix = np.repeat(sparse.offsets[1:] - 1, np.diff(queries.offsets))
    hidden["is_last_gap"] = (queries.fix + 1 == last_fix)[is_hidden]
    hidden["error_m"], hidden["radius_m"] = misses(recoverer)
    hidden["noise_radius_m"] = RADIUS90_PER_SIGMA * setup.tuning.gps_noise_m
    hidden["linear_m"] = misses(Recoverer(Linear(setup), setup))[0]
    has_rival = recoverer.model.is_trained and setup.network is not None
    hidden["hmm_m"] = misses(Recoverer(Hmm(setup), setup))[0] if has_rival else np.nan
    return hidden


def gaps_s(trips: Trips, queries: Queries) -> Floats:
    """Give the length of the gap that follows each query's fix."""
    return np.diff(trips.time_us, append=0)[queries.fix] / US_PER_S


def sample_of(parts: list[Records]) -> dict[int, Records]:
    """Merge what `hidden_fixes` gave for some parts of a feed into each day's sample."""
    hidden = np.concatenate([np.empty(0, HIDDEN), *parts])
    hidden = hidden[np.lexsort([hidden[name] for name, _ in reversed(PLACE_IN_ORDER)])]
    days = np.split(hidden, np.flatnonzero(np.diff(hidden["day"])) + 1)
    return {int(own["day"][0]): own[:MOST_HIDDEN] for own in days if len(own)}


def is_settled(sample: Records | None) -> bool:
    """Tell whether trips of higher ranks could not change a day's sample."""
    return sample is not None and len(sample) == MOST_HIDDEN and not sample["round"].any()


def _first_trips(candidates: Candidates) -> tuple[Ints, Records]:
    """Give enough of each date's first trips to fill its sample, and their places in the order."""
    trips = candidates.trips
    fixes = np.minimum(np.diff(trips.offsets), LONGEST_COPY_FIXES)
    ids = encoded(candidates.group)
    # Spark has this hash too, so it can pick out the lowest ranks before they are cleaned.
    ranks = [zlib.crc32(text.encode()) for text in ids.dictionary.to_pylist()]
    order: Any = np.zeros(trips.size, PLACE_IN_ORDER)
    order["day"] = candidates.day
    order["rank"] = np.array(ranks, np.int64)[codes_of(ids)]
    order["seed"] = trip_seeds(trips, 0)
    rows = np.flatnonzero(fixes > 2)
    rows = rows[np.lexsort((order["seed"][rows], order["rank"][rows], order["day"][rows]))]
    group = order["day"][rows] * RANKS + order["rank"][rows]
    order["round"][rows] = _sum_before(fixes[rows], group) // FIXES_PER_ROUND
    rows = rows[np.lexsort((order["round"][rows], order["day"][rows]))]
    rows = rows[_sum_before(_sure_to_hide(trips, rows), order["day"][rows]) < MOST_HIDDEN]
    return rows, order[rows]


def _sure_to_hide(trips: Trips, rows: Ints) -> Ints:
    """Give the fewest fixes that some trips' copies hide. Nothing is inferred in a long gap."""
    is_long = np.diff(trips.time_us, append=0) > MAX_GAP_US // ONE_IN.max()
    is_long[trips.offsets[1:] - 1] = False
    long_gaps = np.diff(ragged.offsets_of(is_long)[trips.offsets])[rows]
    fixes = np.minimum(np.diff(trips.offsets)[rows], LONGEST_COPY_FIXES)
    return np.maximum((fixes - 1) // 2 - long_gaps * (ONE_IN.max() - 1), 0)


def _sum_before(values: Ints, rising_key: Ints) -> Ints:
    """Sum the earlier values that have each one's key."""
    before = np.cumsum(values) - values
    return before - before[np.searchsorted(rising_key, rising_key)]


def _copies(trips: Trips, seeds: Ints) -> tuple[Trips, Bools]:
    """Cut a stretch out of each trip, and say which of its fixes stay."""
    fixes = np.diff(trips.offsets)
    kept = np.minimum(fixes, LONGEST_COPY_FIXES)
    number = np.arange(len(trips.time_us)) - np.repeat(trips.offsets[:-1], fixes)
    number -= np.repeat((seeds >> 8) % (fixes - kept + 1), fixes)
    is_copied = (number >= 0) & (number < np.repeat(kept, fixes))
    number = number[is_copied]
    is_seen = number % np.repeat(ONE_IN[seeds % len(ONE_IN)], kept) == 0
    return trips.where(is_copied), is_seen | (number == np.repeat(kept - 1, kept))
