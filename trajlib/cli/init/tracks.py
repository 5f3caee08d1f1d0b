"""Lines a sample's fixes up as some guess of its ids and times would, to see if cars drove so."""

import inspect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlib.cleaning.faults import reach_m
from trajlib.config.kernel_settings import Rules
from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_S

# A true feed has jumps too, each of which spoils two hops.
MOST_IMPOSSIBLE_SHARE = 0.25
MOVED_M = 20.0  # Beyond the noise of a receiver that stands.


class Places(NamedTuple):
    """A position for each row of a sample; NaN where it has none."""

    x: Floats
    y: Floats
    is_degrees: bool

    def distances_m(self, rows: Ints, others: Places, other_rows: Ints) -> Floats:
        """Measure from some of these to some of the others."""
        ends = (self.x[rows], self.y[rows], others.x[other_rows], others.y[other_rows])
        if self.is_degrees:
            return geo.distances_m(*ends)
        return np.hypot(ends[2] - ends[0], ends[3] - ends[1])


class Hops(NamedTuple):
    """Each step from a fix to the next of its track. A repeated row makes no step."""

    start_row: Ints
    end_row: Ints
    elapsed_s: Floats
    length_m: Floats

    @property
    def impossible_share(self) -> float:
        """The share of hops that are too fast for a car, or take no time at all."""
        # The cleaner's own rule, uncompiled so that it takes arrays.
        most_m = inspect.unwrap(reach_m)(self.elapsed_s * US_PER_S, Rules().max_speed_mps)
        return share((self.length_m > most_m) | (self.elapsed_s == 0))

    @property
    def are_drivable(self) -> bool:
        """Whether cars could have made nearly all the hops."""
        return self.impossible_share <= MOST_IMPOSSIBLE_SHARE

    def changes(self, values: pd.Series) -> Bools:
        """Tell the hops over which a column's value changes."""
        codes, _ = pd.factorize(values)
        return codes[self.start_row] != codes[self.end_row]


def share(flags: Bools) -> float:
    """Give the share of flags that are set, which is zero if there are none."""
    return float(flags.mean()) if len(flags) else 0.0


def track_numbers(rows: pd.DataFrame, id_columns: Sequence[str], file: Ints) -> Ints:
    """Give each row the number of its track. With no ids, each file is one track."""
    if not id_columns:
        return file
    return rows.groupby(list(id_columns), dropna=False, sort=False).ngroup().to_numpy()


def hops_of(track: Ints, time_s: Floats, places: Places) -> Hops:
    """Order each track's readable fixes by time, and measure between them."""
    readable = np.flatnonzero(np.isfinite(time_s + places.x + places.y))
    ordered = readable[np.lexsort((time_s[readable], track[readable]))]
    is_same_track = track[ordered[:-1]] == track[ordered[1:]]
    start = ordered[:-1][is_same_track]
    end = ordered[1:][is_same_track]
    elapsed_s = time_s[end] - time_s[start]
    length_m = places.distances_m(start, places, end)
    is_step = (elapsed_s > 0) | (length_m > 0)
    return Hops(start[is_step], end[is_step], elapsed_s[is_step], length_m[is_step])
