"""Ways that taxis keep taking and the map lacks: missing roads, and one-ways that were not always.

A link joins two of the map's nodes. Inside the model it is an edge like any other, with its own
cost and times. `edges` has no such edge, so `link_replacement` removes it from the answer.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from trajlib.config.kernel_settings import Tuning
from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.matcher import Matcher
from trajlib.roads.extending import with_extra_edges
from trajlib.roads.network import Network

ROUNDS = 5
LEAST_USES = 6
LONGEST_GAP_US = 75 * US_PER_S  # Sparser fixes do not show where a way leaves the map.
LONGEST_LINK_M = 3000.0
VERTEX_EVERY_M = 30.0
# Trips leave and rejoin the map at various nodes round one flaw. A round takes one link for each.
SAME_FLAW_M = 200.0


class Link(NamedTuple):
    """From node `u` to node `v`."""

    u: int
    v: int
    line: Floats  # Rows of longitude and latitude.


def to_arrays(links: list[Link]) -> dict[str, Any]:
    """Give the stored form."""
    return {
        "link_nodes": np.array([(link.u, link.v) for link in links], np.int64).reshape(-1, 2),
        "link_offsets": ragged.offsets_of(np.array([len(link.line) for link in links], np.int64)),
        "link_vertices": np.concatenate([np.empty((0, 2)), *(link.line for link in links)]),
    }


def with_links(network: Network, arrays: dict[str, Any]) -> Network:
    """Add the stored links whose nodes are still on the map, after the map's own edges."""
    u, v = arrays["link_nodes"].T
    kept = np.flatnonzero(np.isin(u, network.edges.v) & np.isin(v, network.edges.u))
    offsets, vertex = ragged.take_rows(arrays["link_offsets"], kept)
    lon, lat = (arrays["link_vertices"][vertex, axis] for axis in (0, 1))
    return with_extra_edges(network, u[kept], v[kept], offsets, lon, lat) if len(kept) else network


def find_links(network: Network, tuning: Tuning, strays: list[Trips]) -> list[Link]:
    """Add links in rounds, each time for what still leaves the map of these trips."""
    links: list[Link] = []
    for _ in range(ROUNDS):
        mended = with_links(network, to_arrays(links))
        matcher, runs = Matcher(mended), defaultdict(list)
        for trips in strays:
            for link in _runs(mended, trips, *matcher.match(trips, tuning)):
                runs[link.u, link.v].append(link.line)
        known = {(link.u, link.v) for link in links}
        usual = {
            nodes: _usual_line(lines)
            for nodes, lines in runs.items()
            if len(lines) >= LEAST_USES and nodes not in known
        }
        taken: list[Link] = []
        for u, v in sorted(usual, key=lambda nodes: -len(runs[nodes]) / (len(usual[nodes]) + 4)):
            if not any(_is_same_flaw(usual[u, v], other.line) for other in taken):
                taken.append(Link(u, v, usual[u, v]))
        if not taken:
            break
        links += taken
    return links


def _runs(network: Network, trips: Trips, routes: Routes, places: Places) -> Iterable[Link]:
    """Give each stretch off the map between two on it, from the nearest node to the nearest."""
    legs, edges, vertices = routes.legs, network.edges, network.vertices
    is_free = legs["edge"] == NO_EDGE
    trip = ragged.row_of_each(routes.offsets)
    on_road = np.flatnonzero(~is_free)
    is_run = (np.diff(on_road) > 1) & (np.diff(trip[on_road]) == 0)
    for before, after in zip(on_road[:-1][is_run], on_road[1:][is_run], strict=True):
        first, end = np.searchsorted(places.leg, [before + 1, after])
        if np.diff(trips.time_us[first - 1 : end + 1]).max() > LONGEST_GAP_US:
            continue
        ends = []
        for edge, along_m in (legs[["edge", "to_m"]][before], legs[["edge", "from_m"]][after]):
            is_past_middle = along_m > edges.length_m[edge] / 2
            vertex = vertices.offsets[edge + 1] - 1 if is_past_middle else vertices.offsets[edge]
            ends.append(
                (
                    int((edges.v if is_past_middle else edges.u)[edge]),
                    [vertices.lon[vertex], vertices.lat[vertex]],
                )
            )
        (u, start), (v, finish) = ends
        if u != v and legs["route_m"][after] - legs["route_m"][before + 1] < LONGEST_LINK_M:
            yield Link(
                u, v, np.vstack([start, np.c_[trips.lon[first:end], trips.lat[first:end]], finish])
            )


def _usual_line(lines: list[Floats]) -> Floats:
    """Take the median of many lines at even shares of their lengths."""
    along_m = [
        np.r_[0, np.cumsum(geo.distances_m(*line[:-1].T.copy(), *line[1:].T.copy()))]
        for line in lines
    ]
    shares = np.linspace(0, 1, 2 + int(np.median([m[-1] for m in along_m]) / VERTEX_EVERY_M))
    even = [
        [np.interp(shares * m[-1], m, axis) for axis in line.T]
        for line, m in zip(lines, along_m, strict=True)
    ]
    return np.median(even, axis=0).T


def _is_same_flaw(a: Floats, b: Floats) -> bool:
    metres = np.array(geo.metres_per_degree(a[0, 1]))
    is_same_way = ((a[-1] - a[0]) * metres) @ ((b[-1] - b[0]) * metres) > 0
    return bool(
        is_same_way and np.linalg.norm((a[:, None] - b) * metres, axis=-1).min() < SAME_FLAW_M
    )
