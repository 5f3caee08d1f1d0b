"""Learned travel times and route costs: stored by `edge_id`, and laid onto today's map.

Costs are stored as changes to the map's own, so a new speed class or banned turn still counts.
An edge that the history never saw gets the map's values.
"""

from typing import Any, NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.vertices import NO_EDGE
from trajlib.roads.costs import Costs, map_costs, map_pace_s_per_m
from trajlib.roads.network import Network

EMBEDDED_FROM_PASSES = 30


class EdgeStatistics(NamedTuple):
    """Learned travel times for each edge, indexed like the current network."""

    length_m: Floats
    cell_offsets: Ints
    cell_s: Floats
    cell_standing: Floats  # The share of a cell's time that is spent standing.
    band_factor: Floats  # By band of hours, then by edge.
    usual_s: Floats  # Likewise: the time for the whole edge.
    log_passes: Floats
    embedding: Ints  # A row of the network's table; 0 for an edge that has none.
    heading: Floats  # At each edge's start and end, in radians.


def to_arrays(network: Network, costs: Costs, dwell: dict[str, Any]) -> dict[str, Any]:
    """Keep what was learned of the edges that were driven, and of the turns whose cost changed."""
    usual = map_costs(network)
    ids = network.edges.edge_id
    left = ragged.row_of_each(network.turns.offsets)
    cost_factor = costs.per_edge_m / usual.per_edge_m
    turn_change_m = costs.turn_m - usual.turn_m
    edges = np.flatnonzero(
        (dwell["edge_fixes"] + dwell["edge_passes"] > 0) | (np.abs(cost_factor - 1) > 0.01)
    )
    turns = np.flatnonzero(np.abs(turn_change_m) > 0.5)
    cell_offsets, cells = ragged.take_rows(dwell["cell_offsets"], edges)
    reals = {name: dwell[name][..., edges] for name in ("edge_passes", "band_factor")}
    reals |= {name: dwell[name][cells] for name in ("cell_s", "cell_standing")}
    reals |= {"cost_factor": cost_factor[edges], "turn_change_m": turn_change_m[turns]}
    reals |= {"city_factor": dwell["city_factor"]}
    return {name: np.ascontiguousarray(values, np.float32) for name, values in reals.items()} | {
        "edge_id": ids[edges],
        "cell_offsets": cell_offsets,
        "turn_from_id": ids[left[turns]],
        "turn_onto_id": ids[network.turns.onto[turns]],
    }


def embedded_edges(arrays: dict[str, Any]) -> int:
    """Count the edges that were driven often enough for an embedding of their own."""
    return int((arrays["edge_passes"] >= EMBEDDED_FROM_PASSES).sum())


def by_edge(network: Network, arrays: dict[str, Any], stored: Any, default: Any) -> Any:
    """Move values from the stored edges to today's."""
    today = network.index_of(arrays["edge_id"])
    values = np.array(np.broadcast_to(default, (*stored.shape[:-1], len(network))), stored.dtype)
    values[..., today[today != NO_EDGE]] = stored[..., today != NO_EDGE]
    return values


def learned_costs(network: Network, arrays: dict[str, Any]) -> Costs:
    """Apply the learned changes to today's map."""
    usual = map_costs(network)
    turns = network.turns
    per_edge_m = usual.per_edge_m * by_edge(network, arrays, arrays["cost_factor"], 1)
    left, onto = (network.index_of(arrays[name]) for name in ("turn_from_id", "turn_onto_id"))
    is_known = (left != NO_EDGE) & (onto != NO_EDGE)
    todays = ragged.row_of_each(turns.offsets) * len(network) + turns.onto
    _, turn, stored = np.intersect1d(
        todays, (left * len(network) + onto)[is_known], return_indices=True
    )
    turn_m = usual.turn_m.astype(float)
    turn_m[turn] += arrays["turn_change_m"][is_known][stored]
    return Costs(np.maximum(per_edge_m, 1), np.maximum(turn_m, 0))


def statistics_on_map(network: Network, arrays: dict[str, Any]) -> EdgeStatistics:
    """Lay the learned times onto today's map."""
    length_m = network.edges.length_m
    vertices = network.vertices
    offsets = arrays["cell_offsets"]
    # An unknown edge gets one cell, kept after the stored ones.
    own_cell = offsets[-1] + np.arange(len(network))
    cell_offsets, cells = ragged.spans(
        by_edge(network, arrays, offsets[:-1], own_cell),
        by_edge(network, arrays, np.diff(offsets), 1),
    )
    cell_s = np.r_[arrays["cell_s"], map_pace_s_per_m(network) * length_m][cells].astype(np.float32)
    band_factor = by_edge(network, arrays, arrays["band_factor"], arrays["city_factor"][:, None])
    is_embedded = arrays["edge_passes"] >= EMBEDDED_FROM_PASSES
    heading = np.arctan2(np.diff(vertices.y), np.diff(vertices.x))
    return EdgeStatistics(
        length_m=length_m,
        cell_offsets=cell_offsets,
        cell_s=cell_s,
        cell_standing=np.r_[arrays["cell_standing"], np.zeros(len(network), np.float32)][cells],
        band_factor=band_factor,
        usual_s=band_factor * np.add.reduceat(cell_s, cell_offsets[:-1]),
        log_passes=np.log1p(by_edge(network, arrays, arrays["edge_passes"], 0)),
        embedding=by_edge(network, arrays, np.cumsum(is_embedded) * is_embedded, 0),
        heading=np.c_[heading[vertices.offsets[:-1]], heading[vertices.offsets[1:] - 2]],
    )
