"""Turns banned paths into banned turns, so that a search needs no memory of where it has been.

An edge that is entered part-way through a banned path gets a copy, which only that start of the
path leads to. The turn that would complete the path is then banned on the copy alone.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Ints
from trajlib.core.jit import kernel
from trajlib.core.routes import Routes
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.roads.costs import BANNED_TURN_M, Costs
from trajlib.roads.network import Barriers, Edges, Network, Turns

type Path = tuple[int, ...]


class Unfolded(NamedTuple):
    """A network with its copies after its own edges. Only route searches use it."""

    network: Network
    costs: Costs
    original: Ints  # By edge: the edge that it is a copy of, or else itself.
    next_copy: Ints = np.empty(
        0, np.int32
    )  # By edge: its next copy, or NO_EDGE. Empty if none has.

    def fold(self, edge: Ints) -> None:
        """Replace copies with the edges that they stand for, in place."""
        if len(self.next_copy):
            is_on_map = edge != NO_EDGE
            edge[is_on_map] = self.original[edge[is_on_map]]

    def find_edges(self, routes: Routes) -> Ints:
        """Return each leg's edge or, part-way through a banned path, the copy of it."""
        edge = routes.legs["edge"].astype(np.int64)
        if len(self.next_copy):
            _follow_turns(self.network.turns, self.original, routes, edge)
        return edge


@kernel
def _follow_turns(turns: Turns, original: Ints, routes: Routes, edge: Ints) -> None:
    for trip in range(len(routes.offsets) - 1):
        for leg in range(routes.offsets[trip] + 1, routes.offsets[trip + 1]):
            before = edge[leg - 1]
            if before == NO_EDGE or routes.legs[leg].from_m > 0:
                continue
            for onto in turns.onto[turns.offsets[before] : turns.offsets[before + 1]]:
                if original[onto] == routes.legs[leg].edge:
                    edge[leg] = onto


def unfold(network: Network, costs: Costs) -> Unfolded:
    """Copy an edge for each start of a banned path that ends on it."""
    offsets, edges = network.banned_paths
    if not len(edges):
        return Unfolded(network, costs, np.arange(len(network)))
    banned = {tuple(path.tolist()) for path in np.split(edges, offsets[1:-1])}
    starts = sorted({path[:end] for path in banned for end in range(2, len(path))})
    copy_of = {start: len(network) + number for number, start in enumerate(starts)}
    copied = np.array([start[-1] for start in starts], np.int32)
    original = np.r_[np.arange(len(network)), copied]

    turn_offsets, turn = ragged.take_rows(network.turns.offsets, original)
    turns = Turns._make([turn_offsets, *(values[turn] for values in network.turns[1:])])
    turn_m = costs.turn_m[turn].astype(float)
    first_edges: dict[Path, int] = {(path[0],): path[0] for path in banned}
    for driven, edge in (first_edges | copy_of).items():
        for index in range(turn_offsets[edge], turn_offsets[edge + 1]):
            path = (*driven, int(turns.onto[index]))
            # Bans overlap, so any ending of the path may start or complete one. The longest wins.
            endings = [path[skipped:] for skipped in range(len(path) - 1)]
            turns.onto[index] = next((copy_of[end] for end in endings if end in copy_of), path[-1])
            if not turns.banned[index] and not banned.isdisjoint(endings):
                turns.banned[index] = True
                turn_m[index] += BANNED_TURN_M

    next_copy = np.full(len(original), NO_EDGE, np.int32)
    for start, copy in copy_of.items():
        next_copy[copy] = next_copy[start[-1]]
        next_copy[start[-1]] = copy
    unfolded = _with_copies(network, original, turns)
    return Unfolded(unfolded, Costs(costs.per_edge_m[original], turn_m), original, next_copy)


def _with_copies(network: Network, original: Ints, turns: Turns) -> Network:
    offsets, vertex = ragged.take_rows(network.vertices.offsets, original)
    barred = np.flatnonzero(np.isin(original, network.barriers.edge))
    barrier = np.searchsorted(network.barriers.edge, original[barred])
    return dataclasses.replace(
        network,
        edges=Edges._make(values[original] for values in network.edges),
        vertices=Vertices(offsets, *(values[vertex] for values in network.vertices[1:])),
        turns=turns,
        tunnels=np.flatnonzero(np.isin(original, network.tunnels)),
        barriers=Barriers(
            barred, network.barriers.along_m[barrier], network.barriers.is_shut[barrier]
        ),
    )
