"""Lists the ways of going from one edge onto the next."""

import numpy as np

from trajlib.core import ragged
from trajlib.core.errors import DataError
from trajlib.core.vertices import Vertices
from trajlib.roads.network import Edges, Turns

MAX_EDGES_AT_A_NODE = 500


def list_turns(edges: Edges, vertices: Vertices) -> Turns:
    """Join every edge to all that leave its end, with none banned yet."""
    by_start = np.argsort(edges.u, kind="stable")
    first = np.searchsorted(edges.u[by_start], edges.v, "left")
    counts = np.searchsorted(edges.u[by_start], edges.v, "right") - first
    if counts.max() > MAX_EDGES_AT_A_NODE:
        raise DataError(
            f"{counts.max():,} edges leave node {edges.v[counts.argmax()]}, and a junction may "
            f"have {MAX_EDGES_AT_A_NODE}. Do `u` and `v` really name the roads' ends?"
        )
    offsets, position = ragged.spans(first, counts)
    left = ragged.row_of_each(offsets)
    onto = by_start[position]
    heading_deg = np.degrees(np.arctan2(np.diff(vertices.y), np.diff(vertices.x)))
    change_deg = heading_deg[vertices.offsets[onto]] - heading_deg[vertices.offsets[left + 1] - 2]
    banned = np.zeros(len(onto), bool)
    return Turns(offsets, onto.astype(np.int32), (change_deg + 180) % 360 - 180, banned)
