"""Finds the one-way streets and banned turns that many vehicles take no notice of."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.vertices import locate_on_edge
from trajlib.fleet.map_issues.issue import (
    LEAST_VEHICLES,
    Issue,
    distinct_by_key,
    groups,
    is_borne_out,
    looked_up,
    witnesses,
)
from trajlib.fleet.map_issues.sightings import HALF_KEY
from trajlib.roads.network import Network

# Of the traffic there. Noise gives a busy road a few fixes on the wrong carriageway.
LEAST_WRONG_WAY_SHARE = 0.2
LEAST_BANNED_SHARE = 0.05
# Fixes that keep this far to one side of a wrong way are on a carriageway that the map lacks.
OTHER_CARRIAGEWAY_M = 10.0
TURN_ARM_M = 30.0


def wrong_ways(network: Network, drives: Records, traffic: Records) -> Iterator[Issue]:
    """Chain the edges that several vehicles drove against their direction."""
    edge, vehicles = distinct_by_key(drives["key"], witnesses(drives))
    edge = edge[vehicles >= LEAST_VEHICLES]
    chains = _chains(network, edge, vehicles[vehicles >= LEAST_VEHICLES])
    chain_of = np.full(len(network), -1)
    for number, chain in enumerate(chains):
        chain_of[chain] = number
    for chain, rows in zip(chains, groups(drives, chain_of[drives["key"]]), strict=True):
        wrong = rows["count"].sum()
        lawful = looked_up(traffic["key"], traffic["count"], network.opposite[chain]).sum()
        if not (is_borne_out(rows) and wrong >= LEAST_WRONG_WAY_SHARE * (wrong + lawful)):
            continue
        line = _line_of(network, chain)
        aside_m = float(np.median(rows["aside_m"][rows["count"] > 0])) if wrong else 0.0
        if abs(aside_m) > OTHER_CARRIAGEWAY_M and lawful > wrong / 2:
            yield Issue("missing_road", _moved_right(line, aside_m), rows)
        else:
            edges, trips = distinct_by_key(rows["key"], rows["trip"])
            yield Issue("wrong_way", line, rows, int(edges[trips.argmax()]))


def _chains(network: Network, edges: Ints, vehicles: Ints) -> list[Ints]:
    """Join edges end to end, from the busiest outwards and by the busiest way at each fork."""
    u, v = network.edges.u, network.edges.v
    busiest_first = edges[np.argsort(-vehicles, kind="stable")].tolist()
    leaving: dict[int, list[int]] = defaultdict(list)
    reaching: dict[int, list[int]] = defaultdict(list)
    for edge in busiest_first:
        leaving[u[edge]].append(edge)
        reaching[v[edge]].append(edge)
    free = set(busiest_first)

    def follow(edge: int, at_node: dict[int, list[int]], far_end: Ints) -> Iterator[int]:
        while others := [other for other in at_node[far_end[edge]] if other in free]:
            edge = others[0]
            free.remove(edge)
            yield edge

    chains = []
    for edge in busiest_first:
        if edge in free:
            free.remove(edge)
            chains.append(
                np.array([*reversed([*follow(edge, reaching, u)]), edge, *follow(edge, leaving, v)])
            )
    return chains


def banned_turns(network: Network, turns: Records, traffic: Records) -> Iterator[Issue]:
    """Give each turn that a fair share of the traffic takes, drawn from before it to after."""
    for rows in groups(turns, turns["key"]):
        edge, onto = divmod(int(rows["key"][0]), 1 << HALF_KEY)
        passing = looked_up(traffic["key"], traffic["count"], np.array([edge]))[0]
        if is_borne_out(rows) and len(rows) >= LEAST_BANNED_SHARE * passing:
            length_m = network.edges.length_m
            marks = [(edge, max(length_m[edge] - TURN_ARM_M, 0.0)), (edge, length_m[edge])]
            marks += [(onto, 0.0), (onto, min(length_m[onto], TURN_ARM_M))]
            line = np.array([locate_on_edge(network.vertices, *mark) for mark in marks])
            yield Issue("banned_turn", _without_repeats(line), rows, edge)


def _line_of(network: Network, chain: Ints) -> Floats:
    vertices = network.vertices
    vertex = np.concatenate([np.arange(*vertices.offsets[edge : edge + 2]) for edge in chain])
    return _without_repeats(np.c_[vertices.lon[vertex], vertices.lat[vertex]])


def _without_repeats(line: Floats) -> Floats:
    is_new = np.r_[True, np.abs(np.diff(line, axis=0)).max(1) > 1e-8]
    return line[is_new] if is_new.sum() > 1 else line


def _moved_right(line: Floats, by_m: float) -> Floats:
    vertex = np.arange(len(line))
    before, after = line[(vertex - 1).clip(0)], line[(vertex + 1).clip(max=len(line) - 1)]
    east_m, north_m = geo.offsets_m(*before.T.copy(), *after.T.copy())
    right = np.c_[north_m, -east_m] / np.maximum(np.hypot(east_m, north_m), 1e-9)[:, None]
    return np.column_stack(geo.moved(line[:, 0].copy(), line[:, 1].copy(), by_m * right))
