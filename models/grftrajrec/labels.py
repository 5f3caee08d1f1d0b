"""Where the dense match has the car at each slot. Nothing else here reads the hidden fixes."""

from typing import Any

import numpy as np

from trajlib.core.arrays import Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.history_tables import Dense
from trajlib.recovery import pacing
from trajlib.recovery.interface import Queries
from trajlib.recovery.queries import interpolate, latest_at
from trajlib_models.common.learned_map.lay_out import LearnedMap

LONGEST_LABELLED_GAP_S = 90


def labels(roads: LearnedMap, dense: Dense, slots: Queries, options: Ints) -> dict[str, Any]:
    """Interpolate along the dense trips' routes, and find each true edge among its options."""
    trips = dense.trips
    known = trips.offsets, trips.time_us
    places = pacing.travel_between(
        dense.routes, roads.roads.pace_s_per_m, *known, dense.places, slots
    )
    edge = dense.routes.legs["edge"][places.leg].astype(np.int64)
    fraction = places.along_m / np.maximum(roads.roads.length_m[edge], 1e-9)

    # The history was matched without links, so a slot off its map may be on one.
    is_link = options >= roads.map_edges
    is_true = np.where(edge[:, None] == NO_EDGE, is_link, options == edge[:, None])
    option = np.where(is_true.any(1), is_true.argmax(1), -1)
    is_on_link = (edge == NO_EDGE) & (option >= 0)
    edge[is_on_link] = options[is_on_link, option[is_on_link]]
    fraction[is_on_link] = -1

    fix = latest_at(slots, *known)
    is_sparse = np.diff(trips.time_us, append=0) > LONGEST_LABELLED_GAP_S * US_PER_S
    is_vague = is_sparse[fix] & (trips.time_us[fix] != slots.time_us)
    edge[is_vague] = NO_EDGE
    option[is_vague] = -1
    true_xy = interpolate(*known, roads.metres(trips.lon, trips.lat), slots)
    return {
        "label_edge": edge,
        "label_option": option,
        "label_fraction": np.asarray(fraction.clip(max=1), np.float32),
        "true_xy": true_xy,
    }
