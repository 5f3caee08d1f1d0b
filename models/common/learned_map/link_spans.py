"""Splits each learned link into spans that run along the map's edges and spans off the map.

A link starts and ends at nodes, which may be far from where the missing road does, and it may
bridge two missing roads. The rest of it overlaps real edges, whose traversals must be kept.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from trajlib.config.kernel_settings import Tuning
from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.matcher import Matcher
from trajlib.recovery.rows import Map, positions
from trajlib.roads.network import Network

SAMPLE_SPACING_M = 10.0
MAX_OFFSET_M = 15.0  # A link further from an edge than this is another road.
MAX_LENGTH_RATIO = 1.5  # Between a step of a link and its route. A crossing road makes no progress.
MIN_OVERLAP_M = 20.0  # A shorter overlap is only the mouth of a junction.
NODE_TOLERANCE_M = 0.5  # An overlap that ends this near a node ends at it.
MATCHER_CACHE_BYTES = 1 << 20
# A link is a median of many trips, so every sample counts, and leaving the map is expected.
LINK_MATCHING = Tuning(
    still_sigmas=0.0,
    noise_memory_s=0.0,
    off_map_nats=2.0,
    jump_nats=3.0,
    long_jump_nats=3.0,
    skip_within_s=0.0,
    skip_within_m=0.0,
)

# A span covers `start_m` to `end_m` of its link. It is `from_m` to `to_m` of an edge or, where
# `edge` is NO_EDGE, the straight line between the two positions that every span has.
SPAN = np.dtype(
    [("edge", "i8")]
    + [(name, "f8") for name in ("start_m", "end_m", "from_m", "to_m")]
    + [(name, "f8") for name in ("start_lon", "start_lat", "end_lon", "end_lat")]
)
type Span = tuple[int | float, ...]


class LinkSpans(NamedTuple):
    """The spans of each link, in rows. They cover the whole link, in order."""

    first_link: int  # The index of the first link among the edges.
    offsets: Ints
    spans: Records


class _Samples(NamedTuple):
    """Points along one link, with their match on the map."""

    along_m: Floats
    position: Floats  # Rows of longitude and latitude.
    matched_position: Floats
    route_m: Floats
    is_step_on_map: Bools  # For each sample but the last: whether it follows edges to the next.
    legs: Records


def split_links(network: Network, linked: Network) -> LinkSpans:
    """Split the edges that `linked` has after those of `network`."""
    links = range(len(network), len(linked))
    rows: list[list[Span]] = []
    if links:
        matcher = Matcher(network, cache_bytes=MATCHER_CACHE_BYTES)
        roads = Map.of(network)
        for link in links:
            samples = _sample_link(linked, link, matcher, roads)
            rows.append(_add_end_breaks(linked, link, list(_list_spans(linked, samples))))
    offsets = ragged.offsets_of(np.array([len(row) for row in rows], np.int64))
    return LinkSpans(len(network), offsets, np.array([span for row in rows for span in row], SPAN))


def _locate(network: Network, edge: int, along_m: Floats) -> Floats:
    """Return rows of longitude and latitude at distances along an edge."""
    vertices = network.vertices
    line = slice(*vertices.offsets[edge : edge + 2])
    axes = (vertices.lon, vertices.lat)
    return np.column_stack([np.interp(along_m, vertices.along_m[line], a[line]) for a in axes])


def _sample_link(linked: Network, link: int, matcher: Matcher, roads: Map) -> _Samples:
    """Match a link as if it were a trip with a fix every second."""
    length_m = max(float(linked.edges.length_m[link]), NODE_TOLERANCE_M)
    count = 2 + int(length_m / SAMPLE_SPACING_M)
    along_m = np.linspace(0, length_m, count)
    position = _locate(linked, link, along_m)
    lon, lat = position.T.copy()
    trip = Trips(np.array([0, count]), np.arange(count) * US_PER_S, lon, lat)
    routes, places = matcher.match(trip, LINK_MATCHING)
    legs = routes.legs
    matched_lon, matched_lat, *_ = positions(roads, routes, places)
    route_m = legs["route_m"][places.leg] + places.along_m - legs["from_m"][places.leg]

    is_near = geo.distances_m(lon, lat, matched_lon, matched_lat) <= MAX_OFFSET_M
    is_near &= legs["edge"][places.leg] != NO_EDGE
    is_unbroken = np.diff(np.cumsum(legs["edge"] == NO_EDGE)[places.leg]) == 0
    ratio = np.diff(route_m) / np.diff(along_m)
    is_parallel = (ratio >= 1 / MAX_LENGTH_RATIO) & (ratio <= MAX_LENGTH_RATIO)
    is_step_on_map = is_near[:-1] & is_near[1:] & is_unbroken & is_parallel
    for first, last in _list_runs(is_step_on_map):
        is_step_on_map[first:last] &= along_m[last] - along_m[first] >= MIN_OVERLAP_M
    matched_position = np.column_stack([matched_lon, matched_lat])
    return _Samples(along_m, position, matched_position, route_m, is_step_on_map, legs)


def _list_runs(is_step_on_map: Bools) -> list[tuple[int, int]]:
    """Return the first and last sample of each run of steps that are all on the map, or all off."""
    ends = np.cumsum([len(list(steps)) for _, steps in groupby(is_step_on_map.tolist())]).tolist()
    return list(zip([0, *ends], ends, strict=False))


def _list_spans(linked: Network, samples: _Samples) -> Iterator[Span]:
    along_m = samples.along_m
    is_on_map = np.r_[samples.is_step_on_map, False] | np.r_[False, samples.is_step_on_map]
    position = np.where(is_on_map[:, None], samples.matched_position, samples.position)
    for first, last in _list_runs(samples.is_step_on_map):
        if samples.is_step_on_map[first]:
            yield from _list_overlap_spans(linked, samples, first, last)
        else:
            for i in range(first, last):
                yield NO_EDGE, *along_m[i : i + 2], 0.0, 0.0, *position[i], *position[i + 1]


def _list_overlap_spans(
    linked: Network, samples: _Samples, first: int, last: int
) -> Iterator[Span]:
    """Yield a span for each edge of the route between two samples."""
    legs = samples.legs
    route_m = samples.route_m[[first, last]]
    leg_end_m = legs["route_m"] + legs["to_m"] - legs["from_m"]
    is_inside = leg_end_m > route_m[0] + NODE_TOLERANCE_M
    is_inside &= legs["route_m"] < route_m[1] - NODE_TOLERANCE_M
    legs = legs[is_inside]
    bounds_m = np.r_[legs["route_m"], leg_end_m[is_inside][-1]].clip(*route_m)
    link_m = np.interp(bounds_m, bounds_m[[0, -1]], samples.along_m[[first, last]])
    for i, leg in enumerate(legs):
        edge_m = (bounds_m[i : i + 2] - leg["route_m"] + leg["from_m"]).clip(0, leg["to_m"])
        ends = _locate(linked, leg["edge"], edge_m)
        yield int(leg["edge"]), *link_m[i : i + 2], *edge_m, *ends.ravel()


def _add_end_breaks(linked: Network, link: int, rows: list[Span]) -> list[Span]:
    """Connect the first and last spans to the link's nodes, by a line off the map if need be.

    The legs before and after a link meet it at those nodes, and legs on the map must connect.
    """
    edges = linked.edges
    spans = np.array(rows, SPAN)
    first, last = spans[0], spans[-1]
    length_m = float(last["end_m"])
    start_node, end_node = _locate(linked, link, np.array([0.0, length_m]))
    before: list[Span] = []
    after: list[Span] = []
    if first["edge"] != NO_EDGE:
        if edges.u[first["edge"]] == edges.u[link] and first["from_m"] <= NODE_TOLERANCE_M:
            first["from_m"] = 0.0
        else:
            first["start_m"] = min(NODE_TOLERANCE_M, first["end_m"] / 3)
            line = *start_node, first["start_lon"], first["start_lat"]
            before = [(NO_EDGE, 0.0, first["start_m"], 0.0, 0.0, *line)]
    if last["edge"] != NO_EDGE:
        edge_m = edges.length_m[last["edge"]]
        if edges.v[last["edge"]] == edges.v[link] and last["to_m"] >= edge_m - NODE_TOLERANCE_M:
            last["to_m"] = edge_m
        else:
            last["end_m"] -= min(NODE_TOLERANCE_M, (length_m - last["start_m"]) / 3)
            line = last["end_lon"], last["end_lat"], *end_node
            after = [(NO_EDGE, last["end_m"], length_m, 0.0, 0.0, *line)]
    return [*before, *spans.tolist(), *after]
