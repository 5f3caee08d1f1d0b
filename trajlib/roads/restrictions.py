"""Finds the turns and paths that a map's turn restrictions ban."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trajlib.core import ragged
from trajlib.core.arrays import Bools, Ints
from trajlib.core.columns import NO_ID
from trajlib.roads.lines import Restriction
from trajlib.roads.network import BannedPaths, Edges, Turns

type Path = tuple[int, ...]


def ban_turns(
    edges: Edges, turns: Turns, table: pd.DataFrame, restrictions: Sequence[Restriction]
) -> tuple[Turns, BannedPaths]:
    """Apply restrictions, given each edge's `way` and `is_reversed`."""
    roads = _Roads(edges, turns, table)
    banned = roads.banned_turns([rule for rule in restrictions if not rule.via_ways])
    paths = {path for rule in restrictions if rule.via_ways for path in roads.banned_paths(rule)}
    for edge, onto in (path for path in paths if len(path) == 2):
        banned[turns.offsets[edge] + roads.exits(edge).index(onto)] = True
    longer = sorted(path for path in paths if len(path) > 2)
    offsets = ragged.offsets_of(np.array([len(path) for path in longer], np.int64))
    path_edges = np.array([edge for path in longer for edge in path], np.int64)
    return turns._replace(banned=banned), BannedPaths(offsets, path_edges)


class _Roads:
    """Directed edges as restrictions name them: by way, and heading along it."""

    def __init__(self, edges: Edges, turns: Turns, table: pd.DataFrame) -> None:
        self.edges = edges
        self.turns = turns
        self.way = table["way"].to_numpy()
        self.heading = np.where(table["is_reversed"], -1, 1)
        self.by_way = np.argsort(self.way, kind="stable")

    def exits(self, edge: int) -> list[int]:
        return self.turns.onto[self.turns.offsets[edge] : self.turns.offsets[edge + 1]].tolist()

    def heads(self, edge: Ints | int, heading: Ints | int) -> Bools:
        return np.asarray(self.heading[edge] != -heading)

    def banned_turns(self, restrictions: Sequence[Restriction]) -> Bools:
        edges = self.edges
        onto = self.turns.onto
        banned = np.zeros(len(onto), bool)
        if not restrictions:
            return banned
        left = ragged.row_of_each(self.turns.offsets)
        turns = pd.DataFrame({"from_way": self.way[left], "via_node": edges.v[left]})
        pairs = turns.reset_index(names="turn").merge(pd.DataFrame(restrictions))
        pairs = pairs[self.heads(left[pairs["turn"]], pairs["from_heading"].to_numpy())]
        turn = pairs["turn"].to_numpy()
        # Along one way, only a heading or the kind of restriction tells turning back from going on.
        turns_back = onto[turn] == edges.twin[left[turn]]
        is_plain = (pairs["from_way"] != pairs["to_way"]) | (pairs["to_heading"] != 0)
        is_named = (self.way[onto[turn]] == pairs["to_way"]) & (
            is_plain | (turns_back == pairs["is_u_turn"])
        )
        is_named &= self.heads(onto[turn], pairs["to_heading"].to_numpy())
        # An `only` rule whose exit is not on this map would close the junction altogether.
        has_exit = np.isin(left[turn], left[turn[is_named & pairs["only"]]])
        banned[turn[pairs["only"] & has_exit]] = True
        banned[turn[pairs["only"] & is_named]] = False
        banned[turn[~pairs["only"] & is_named]] = True
        return banned

    def banned_paths(self, rule: Restriction) -> list[Path]:
        """List the paths that a rule names or, for an `only` rule, every way of leaving them."""
        first, end = np.searchsorted(
            self.way, [rule.from_way, rule.from_way + 1], sorter=self.by_way
        )
        named = [
            path
            for edge in self.by_way[first:end].tolist()
            if rule.via_node in (NO_ID, self.edges.v[edge]) and self.heads(edge, rule.from_heading)
            for path in self._follow(rule, edge)
        ]
        if not rule.only:
            return named
        allowed = {path[:end] for path in named for end in range(1, len(path) + 1)}
        onward = [(*path, onto) for path in allowed - set(named) for onto in self.exits(path[-1])]
        return [path for path in onward if path not in allowed]

    def _follow(self, rule: Restriction, edge: int) -> Iterator[Path]:
        """Walk from an edge over all the via ways, passing no node twice, and onto the last way."""
        pending: list[Path] = [(edge,)]
        while pending:
            path = pending.pop()
            passed = {self.edges.v[step] for step in path}
            is_through = {self.way[step] for step in path[1:]} == set(rule.via_ways)
            for onto in self.exits(path[-1]):
                if is_through and self.way[onto] == rule.to_way:
                    if self.heads(onto, rule.to_heading):
                        yield (*path, onto)
                elif self.way[onto] in rule.via_ways and self.edges.v[onto] not in passed:
                    pending.append((*path, onto))
