"""Adds edges to a compiled network, whose own keep their indices."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.cache import digest
from trajlib.core.columns import NO_ID
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.roads.grid import build_grid
from trajlib.roads.lines import Lines, stable_ids
from trajlib.roads.network import Edges, Network, WrongWays
from trajlib.roads.turns import list_turns


def with_wrong_ways(network: Network) -> Network:
    """Give each one-way street an edge in the other direction, unless that has been done."""
    edges = network.edges
    against = np.flatnonzero(network.opposite == NO_EDGE)
    if not len(against):
        return network
    offsets, vertex = ragged.take_rows(network.vertices.offsets, against)
    vertex = vertex[ragged.mirrored(offsets)]
    lines = Lines(
        pd.DataFrame(), offsets, network.vertices.lon[vertex], network.vertices.lat[vertex]
    )
    own = {"edge_id": _wrong_way_ids(edges, against), "u": edges.v[against], "v": edges.u[against]}
    added = len(network) + np.arange(len(against))
    return dataclasses.replace(
        _extended(network, lines, against, own),
        network_id=digest([network.network_id.encode(), b"wrong ways"]),
        wrong_ways=WrongWays(added, against),
        tunnels=np.r_[network.tunnels, added[np.isin(against, network.tunnels)]],
    )


def _wrong_way_ids(edges: Edges, against: Ints) -> Ints:
    """Give each the id that it would have if its street were two-way, where that is known."""
    own_id = edges.edge_id[against]
    way = edges.osm_way_id[against]
    is_named_by_way = own_id == stable_ids(way, edges.u[against], edges.v[against])
    ids = np.where(
        is_named_by_way, stable_ids(way, edges.v[against], edges.u[against]), stable_ids(own_id)
    )
    # The halves of a loop join the same two nodes.
    is_taken = pd.Series(np.r_[edges.edge_id, ids]).duplicated(keep=False).to_numpy()[-len(ids) :]
    return np.where(is_taken, stable_ids(own_id, np.full(len(ids), NO_ID)), ids)


def with_extra_edges(
    network: Network, u: Ints, v: Ints, offsets: Ints, lon: Floats, lat: Floats
) -> Network:
    """Add one-way lines between existing nodes: restricted streets, like ones that they follow."""
    by_end = np.argsort(network.edges.v, kind="stable")
    like = by_end[np.searchsorted(network.edges.v, u, sorter=by_end)]
    own = {"edge_id": stable_ids(u, v), "u": u, "v": v, "restricted": np.ones(len(u), bool)}
    network = _extended(network, Lines(pd.DataFrame(), offsets, lon, lat), like, own)
    return dataclasses.replace(
        network, grid=build_grid(network.edges, network.vertices, network.wrong_ways.edge)
    )


def _extended(network: Network, lines: Lines, like: Ints, own: dict[str, Any]) -> Network:
    """Add edges that are `like` some others in all but their `own` columns."""
    added = lines.measure(network.origin)
    own = own | {
        "length_m": added.along_m[added.offsets[1:] - 1],
        "twin": np.full(len(like), NO_EDGE, np.int32),
    }
    added = added._replace(offsets=added.offsets[1:] + network.vertices.offsets[-1])
    vertices = Vertices._make(map(np.concatenate, zip(network.vertices, added, strict=True)))
    columns = network.edges._asdict().items()
    edges = Edges(*(np.r_[values, own.get(name, values[like])] for name, values in columns))
    turns = list_turns(edges, vertices)
    is_old = np.maximum(ragged.row_of_each(turns.offsets), turns.onto) < len(network)
    turns.banned[is_old] = network.turns.banned
    return dataclasses.replace(network, edges=edges, vertices=vertices, turns=turns)
