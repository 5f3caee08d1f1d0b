"""What routes cost, in metres of the best road, and how long edges take to drive."""

from typing import NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.roads.classes import EXPRESSWAY, by_edge
from trajlib.roads.network import Network

U_TURN_M = 250.0
DEAD_END_TURN_M = 90.0  # There it is the only way on.
BANNED_TURN_M = 300.0
GATE_M = 250.0
SHUT_BARRIER_M = 1000.0
RIGHT_ANGLE_TURN_M = 50.0
RESTRICTED_RELUCTANCE = 1.5
WRONG_WAY_RELUCTANCE = 1.6
WRONG_WAY_ENTRY_M = 300.0
FORK_WAIT_S = 1.5
CROSSING_WAIT_S = np.array([0.0, 3.0, 5.0, 0.0])  # By the rank of the road that is crossed.
GIVING_WAY_WAIT_S = 5.5


class Costs(NamedTuple):
    """A driver's preferences. Nothing is forbidden, since taxis do break rules."""

    per_edge_m: Floats  # The cost of each metre of an edge; at least 1.
    turn_m: Floats


def map_costs(network: Network) -> Costs:
    """Price edges and turns by what the map says of them."""
    edges, turns = network.edges, network.turns
    is_wrong_way = network.is_wrong_way
    reluctance = by_edge(network, "reluctance")
    reluctance[edges.restricted] *= RESTRICTED_RELUCTANCE
    reluctance[is_wrong_way] *= WRONG_WAY_RELUCTANCE

    left = ragged.row_of_each(turns.offsets)
    turns_back = turns.onto == network.opposite[left]
    ways_on = _lawful_ways_on(network)[left]
    back_m = np.where(ways_on > 0, U_TURN_M, DEAD_END_TURN_M)
    has_choice = ways_on + is_wrong_way[turns.onto] > 1
    bend_m = np.minimum(RIGHT_ANGLE_TURN_M * (turns.angle_deg / 90) ** 2, U_TURN_M) * has_choice
    turn_m = np.where(turns_back, back_m, bend_m) + BANNED_TURN_M * turns.banned
    turn_m += WRONG_WAY_ENTRY_M * (is_wrong_way[turns.onto] & ~is_wrong_way[left])
    return Costs(reluctance, turn_m)


def _lawful_ways_on(network: Network) -> Ints:
    """Count the edges that may be taken at each edge's end, other than the way back."""
    onto = network.turns.onto
    left = ragged.row_of_each(network.turns.offsets)
    goes_on = (onto != network.opposite[left]) & ~network.is_wrong_way[onto]
    return np.bincount(left[goes_on], minlength=len(network))


def map_pace_s_per_m(network: Network) -> Floats:
    """Give the usual time for each metre of each edge, with the wait at its end spread over it."""
    edges = network.edges
    rank = by_edge(network, "rank").astype(np.int64)
    # The edges that arrive at one node wait for each other, unless they are of one street.
    by_end = np.argsort(edges.v, kind="stable")
    first = np.searchsorted(edges.v[by_end], edges.v, "left")
    offsets, position = ragged.spans(
        first, np.searchsorted(edges.v[by_end], edges.v, "right") - first
    )
    edge = ragged.row_of_each(offsets)
    other = by_end[position]
    crosses = (edges.name[edge] != edges.name[other]) & (rank[other] != EXPRESSWAY)
    crosses &= ~network.is_wrong_way[other]
    crossed = np.maximum.reduceat(rank[other] * crosses, offsets[:-1])

    forks = _lawful_ways_on(network) > 1
    wait_s = FORK_WAIT_S * forks + CROSSING_WAIT_S[crossed] + GIVING_WAY_WAIT_S * (crossed > rank)
    wait_s[rank == EXPRESSWAY] = 0
    return np.asarray(1 / edges.speed_mps + wait_s / np.maximum(edges.length_m, 10))
