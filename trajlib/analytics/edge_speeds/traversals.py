"""Times a batch's traversals by the paces of their date.

The model's own timing is not used, so that no model's guess comes back as a measurement.
"""

from typing import NamedTuple

import numpy as np

from trajlib.analytics.edge_speeds.drives import Drives
from trajlib.analytics.edge_speeds.leg_durations import compute_leg_durations_s
from trajlib.analytics.edge_speeds.paces import EdgePaces
from trajlib.analytics.edge_speeds.road_priors import get_road_priors
from trajlib.analytics.edge_speeds.table import TIMED_TRAVERSAL, to_local_quarters
from trajlib.core.arrays import Bools, Ints, Records
from trajlib.core.clocks import QUARTER_US
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.rows import Answer
from trajlib.roads.network import Network

# A shorter part of an edge is mostly a trip's first or last wait.
MIN_PARTIAL_LENGTH_M = 50.0
MAX_DURATION_MS = np.iinfo(np.int32).max


class UntimedTraversals(NamedTuple):
    """A batch's traversals, until the paces of their date are known."""

    drives: Drives
    quarter: Ints  # As in a TIMED_TRAVERSAL.
    is_long_enough: Bools

    @classmethod
    def from_answer(cls, answer: Answer, timezone: str) -> UntimedTraversals:
        """Keep the parts of `answer` that `time_traversals` needs."""
        columns = answer.traversals.columns
        quarter = columns["enter_time"] // QUARTER_US
        quarter = (quarter - to_local_quarters(quarter, timezone) % 4).astype(np.int32)
        is_long_enough = ~columns["partial"] | (columns["length_m"] >= MIN_PARTIAL_LENGTH_M)
        return cls(Drives.from_answer(answer), quarter, is_long_enough)


def time_traversals(untimed: UntimedTraversals, paces: EdgePaces, network: Network) -> Records:
    """Return a TIMED_TRAVERSAL for each traversal. None that is timed exceeds its top speed."""
    legs, fixes = untimed.drives
    top_speed_mps = get_road_priors(network).top_speed_mps
    is_on_road = legs["edge"] != NO_EDGE
    edge = legs["edge"][is_on_road]
    duration_s = compute_leg_durations_s(untimed.drives, paces, top_speed_mps)[is_on_road]
    # The stored integers are what is tested, so that their rounding cannot break the bound.
    length_cm = np.rint(100 * legs["length_m"][is_on_road].astype(float))
    duration_ms = np.rint(1000 * duration_s)
    is_reachable = 10 * length_cm <= top_speed_mps[edge] * duration_ms
    is_timed = is_reachable & (duration_ms <= MAX_DURATION_MS) & untimed.is_long_enough
    has_fix = np.zeros(len(legs), bool)
    has_fix[fixes["leg"][fixes["is_observed"]]] = True
    rows = np.empty(len(edge), TIMED_TRAVERSAL)
    rows["edge_id"] = network.edges.edge_id[edge]
    rows["quarter"] = untimed.quarter
    rows["length_cm"] = length_cm
    rows["duration_ms"] = np.where(is_timed, duration_ms, 0)
    rows["is_inferred"] = ~has_fix[is_on_road]
    return rows
