"""Derives the columns of `points`, `traversals` and `trips` from a model's answer."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.core import geo, ragged, tables
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_MS, US_PER_S
from trajlib.core.columns import NO_ID
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import NO_VERTICES, Places, Routes, locate, route_m_at, take_routes
from trajlib.core.trips import MAX_GAP_US, Trips
from trajlib.core.vertices import NO_EDGE, Vertices
from trajlib.recovery import pacing
from trajlib.recovery.geometry import DEGREE_STEP, route_wkb
from trajlib.recovery.headings import headings_deg
from trajlib.recovery.interface import Queries, Recovery
from trajlib.roads.costs import map_pace_s_per_m
from trajlib.roads.grid import REACH_M
from trajlib.roads.network import Network

WHOLE_EDGE_WITHIN_M = 0.01
BELIEVABLE_MPS = 100.0
TRAVERSAL_COLUMNS = tables.columns_between(tables.TRAVERSALS, "seq", "gap_s")
STATUSES = ("on_road", "partial", "off_road", "model_failed")
# Values are rounded to what they can mean, in binary, which halves the stored tables.
FRACTION_STEP = 2.0**-16
SPEED_STEP_MPS = 2.0**-6
RADIUS_STEP_M = 2.0**-6


class Rows(NamedTuple):
    """Columns with several rows for each trip. Times are microseconds; NaN and NO_ID mean null."""

    offsets: Ints
    columns: dict[str, Any]


class Map(NamedTuple):
    """What the columns need of a network."""

    vertices: Vertices
    edge_id: Ints
    length_m: Floats
    pace_s_per_m: Floats

    @classmethod
    def of(cls, network: Network | None) -> Map:
        """Take it from a network, or from none."""
        if network is None:
            return cls(NO_VERTICES, np.empty(0, np.int64), np.empty(0), pacing.NO_PACE)
        edges = network.edges
        return cls(network.vertices, edges.edge_id, edges.length_m, map_pace_s_per_m(network))


@dataclasses.dataclass(frozen=True)
class Answer:
    """A batch with its recovery. Each table's columns are worked out when first asked for."""

    roads: Map
    trips: Trips
    queries: Queries
    recovery: Recovery
    errors: dict[int, str] = dataclasses.field(default_factory=dict)  # The model's, by trip.
    # Which of the trips' fixes only mark where one trip hands over to the next, if any do.
    is_handover: Bools | None = None

    def take(self, rows: Ints) -> Answer:
        """Select trips, without their errors."""
        routes, places, radius90_m = self.recovery
        queries, query = self.queries.take(self.trips, rows)
        routes, places = take_routes(
            routes, Places(places.leg[query], places.along_m[query]), queries.offsets, rows
        )
        _, fix = ragged.take_rows(self.trips.offsets, rows)
        recovery = Recovery(routes, places, radius90_m[query])
        return Answer(self.roads, self.trips.take(rows), queries, recovery, {}, ~self.is_seen[fix])

    @cached_property
    def is_seen(self) -> Bools:
        """Which of the trips' fixes a receiver reported."""
        if self.is_handover is None:
            return np.ones(len(self.trips.time_us), bool)
        return ~self.is_handover

    @cached_property
    def positions(self) -> tuple[Floats, Floats, Ints, Floats]:
        """The longitude, latitude, edge id and fraction of the edge of each query."""
        return positions(self.roads, self.recovery.routes, self.recovery.places)

    @cached_property
    def observed(self) -> Bools:
        """Which queries are fixes."""
        return ~self.queries.is_inferred(self.trips)

    @cached_property
    def raw_length_m(self) -> Floats:
        """The length of straight lines through each trip's fixes."""
        return np.add.reduceat(self.trips.hops_m(), self.trips.offsets[:-1])

    @cached_property
    def _snap_m(self) -> Floats:
        (lon, lat, *_), observed = self.positions, self.observed
        return geo.distances_m(lon[observed], lat[observed], self.trips.lon, self.trips.lat)

    @cached_property
    def points(self) -> Rows:
        """A row for each query."""
        trips, queries, (routes, places, radius90_m) = self.trips, self.queries, self.recovery
        lon, lat, edge_id, edge_fraction = self.positions
        observed = self.observed
        next_gap_s = np.diff(trips.time_us, append=0) / US_PER_S
        # A fix that was skipped as bad is still evidence against the place that it was given.
        radius90_m = radius90_m.copy()
        snap_m = self._snap_m
        radius90_m[observed] = np.where(snap_m > REACH_M, snap_m, radius90_m[observed])
        raw_lon = np.where(observed, trips.lon[queries.fix], np.nan)
        raw_lat = np.where(observed, trips.lat[queries.fix], np.nan)
        columns = {
            "time": queries.time_us,
            "lon": np.where(lon == raw_lon, lon, _rounded(lon, DEGREE_STEP)),
            "lat": np.where(lat == raw_lat, lat, _rounded(lat, DEGREE_STEP)),
            "observed": observed,
            "edge_id": edge_id,
            "edge_fraction": _rounded(edge_fraction, FRACTION_STEP),
            "speed_mps": _rounded(_speeds_mps(routes.legs, places, queries), SPEED_STEP_MPS),
            "gap_s": np.where(observed, 0.0, next_gap_s[queries.fix]),
            "radius90_m": np.maximum(_rounded(radius90_m, RADIUS_STEP_M), RADIUS_STEP_M),
            "raw_lon": raw_lon,
            "raw_lat": raw_lat,
            "heading_deg": headings_deg(self.roads.vertices, routes, queries.offsets, places),
        }
        return Rows(queries.offsets, columns)

    @cached_property
    def traversals(self) -> Rows:
        """A row for each leg on the road."""
        routes, places, _ = self.recovery
        trips = self.trips._replace(time_us=self._hop_times_us())
        offsets, *columns = _traversals(self.roads, trips, self.queries, routes, places)
        return Rows(offsets, dict(zip(TRAVERSAL_COLUMNS, columns, strict=True)))

    def _hop_times_us(self) -> Ints:
        """Give the fixes' times, with each handover moved to the far end of its hop."""
        time_us = self.trips.time_us.copy()
        for ends, inwards in ((self.trips.offsets[:-1], 1), (self.trips.offsets[1:] - 1, -1)):
            handover = ends[~self.is_seen[ends]]
            time_us[handover] += time_us[handover] - time_us[handover + inwards]
        return time_us

    @cached_property
    def summaries(self) -> dict[str, Any]:
        """A row for each trip."""
        trips = self.trips
        routes = self.recovery.routes
        points = self.points.columns
        starts = trips.offsets[:-1]
        ends = trips.offsets[1:] - 1
        fixes = np.add.reduceat(self.is_seen, starts, dtype=int)
        edge_id = np.where(self.is_seen, points["edge_id"][points["observed"]], NO_ID)
        first_query, last_query = self.queries.offsets[:-1], self.queries.offsets[1:] - 1
        snap_m = np.where(edge_id == NO_ID, 0, self._snap_m)
        matched = np.add.reduceat((edge_id != NO_ID).astype(np.int64), starts)
        leg_m = routes.legs["to_m"] - routes.legs["from_m"]
        length_m = np.add.reduceat(leg_m, routes.offsets[:-1])
        is_free = routes.legs["edge"] == NO_EDGE
        free_m = np.add.reduceat(leg_m * is_free, routes.offsets[:-1])
        leaves_road = np.logical_or.reduceat(is_free, routes.offsets[:-1])
        status = np.select([~leaves_road, matched > 0], [0, 1], 2)
        status[list(self.errors)] = STATUSES.index("model_failed")
        wkb = [None, *map(pa.py_buffer, route_wkb(routes, self.roads.vertices))]
        return {
            "start_time": trips.time_us[starts],
            "end_time": trips.time_us[ends],
            "fixes": fixes,
            "points": np.diff(self.queries.offsets) - np.diff(trips.offsets) + fixes,
            "start_lon": points["lon"][first_query],
            "start_lat": points["lat"][first_query],
            "end_lon": points["lon"][last_query],
            "end_lat": points["lat"][last_query],
            "length_m": length_m,
            "on_road_share": np.where(length_m > 0, 1 - _ratio(free_m, length_m), matched / fixes),
            "matched_share": np.add.reduceat(
                (edge_id != NO_ID) & (snap_m <= REACH_M), starts, dtype=int
            )
            / fixes,
            "length_vs_raw": _ratio(length_m, self.raw_length_m),
            "mean_snap_m": _ratio(np.add.reduceat(snap_m, starts), matched),
            "status": pa.array(STATUSES).take(status),
            "geometry": pa.Array.from_buffers(pa.large_binary(), trips.size, wkb),
        }


def _rounded(values: Floats, step: float) -> Floats:
    return np.rint(values / step) * step


def _ratio(above: Floats, below: Floats | Ints) -> Floats:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)


@kernel
def positions(roads: Map, routes: Routes, places: Places) -> tuple[Floats, Floats, Ints, Floats]:
    """Give the longitude, latitude, edge id and fraction of the edge of each place."""
    lon, lat, fraction = np.empty((3, len(places.leg)))
    edge_id = np.empty(len(lon), np.int64)
    for i, leg in enumerate(places.leg):
        edge = routes.legs[leg].edge
        along_m = places.along_m[i]
        lon[i], lat[i] = locate(routes, roads.vertices, leg, along_m)
        if edge == NO_EDGE:
            edge_id[i], fraction[i] = NO_ID, np.nan
        else:
            edge_id[i] = roads.edge_id[edge]
            fraction[i] = min(along_m / max(roads.length_m[edge], 1e-9), 1.0)
    return lon, lat, edge_id, fraction


@kernel
def _speeds_mps(legs: Records, places: Places, queries: Queries) -> Floats:
    """Divide the route between each point's neighbours by the time between them."""
    speed_mps = np.full(len(places.leg), np.nan)
    time_us = queries.time_us
    for trip in range(len(queries.offsets) - 1):
        first, last = queries.offsets[trip], queries.offsets[trip + 1] - 1
        for i in range(first, last + 1):
            a = i - 1 if i > first and time_us[i] - time_us[i - 1] <= MAX_GAP_US else i
            b = i + 1 if i < last and time_us[i + 1] - time_us[i] <= MAX_GAP_US else i
            if a < b:
                driven_m = route_m_at(legs, places.leg[b], places.along_m[b])
                driven_m -= route_m_at(legs, places.leg[a], places.along_m[a])
                mps = max(driven_m, 0.0) * US_PER_S / (time_us[b] - time_us[a])
                speed_mps[i] = mps if mps <= BELIEVABLE_MPS else np.nan
    return speed_mps


@kernel
def _traversals(
    roads: Map, trips: Trips, queries: Queries, routes: Routes, places: Places
) -> tuple[Any, ...]:
    legs = routes.legs
    clock_s = pacing.usual_clock(routes, roads.pace_s_per_m)
    offsets = np.zeros(len(routes.offsets), np.int64)
    n = 0
    seq, piece = np.empty((2, len(legs)), np.int32)
    edge_id, enter_us, exit_us = np.empty((3, len(legs)), np.int64)
    length_m, gap_s = np.empty((2, len(legs)))
    partial = np.empty(len(legs), np.bool_)
    for trip in range(len(offsets) - 1):
        query = queries.offsets[trip]
        last = queries.offsets[trip + 1] - 1
        now_us = queries.time_us[query]
        pieces = 0
        was_on_road = False
        for i in range(routes.offsets[trip], routes.offsets[trip + 1]):
            start_us = now_us
            while query < last and places.leg[query + 1] <= i:
                query += 1
            now_us = _time_leaving(legs, clock_s, places, queries, i, query, last)
            leg = legs[i]
            if leg.edge != NO_EDGE:
                pieces += not was_on_road
                seq[n] = n - offsets[trip]
                piece[n] = pieces - 1
                edge_id[n] = roads.edge_id[leg.edge]
                enter_us[n], exit_us[n], length_m[n] = start_us, now_us, leg.to_m - leg.from_m
                partial[n] = length_m[n] < roads.length_m[leg.edge] - WHOLE_EDGE_WITHIN_M
                gap_s[n] = _longest_gap_us(trips, queries.fix[query], start_us, now_us) / US_PER_S
                n += 1
            was_on_road = leg.edge != NO_EDGE
        offsets[trip + 1] = n
    ids = offsets, seq[:n], piece[:n], edge_id[:n]
    return (*ids, enter_us[:n], exit_us[:n], length_m[:n], partial[:n], gap_s[:n])


@inlined
def _time_leaving(
    legs: Records,
    clock_s: Floats,
    places: Places,
    queries: Queries,
    leg: int,
    query: int,
    last: int,
) -> int:
    """Give the time at a leg's end, which lies between `query` and the one after it."""
    before_us = int(queries.time_us[query])
    if query == last:
        return before_us
    from_s = pacing.clock_at(legs, clock_s, places.leg[query], places.along_m[query])
    to_s = pacing.clock_at(legs, clock_s, places.leg[query + 1], places.along_m[query + 1])
    share = min(max((clock_s[leg, 1] - from_s) / max(to_s - from_s, 1e-9), 0.0), 1.0)
    step_us = int(queries.time_us[query + 1] - before_us)
    return before_us + min(round(share * step_us / US_PER_MS) * US_PER_MS, step_us)


@inlined
def _longest_gap_us(trips: Trips, fix: int, start_us: int, end_us: int) -> int:
    """Give the longest gap that overlaps a span; `fix` is the last one in or before the span."""
    time_us = trips.time_us
    longest_us = time_us[fix + 1] - time_us[fix] if time_us[fix] < end_us else 0
    while time_us[fix] > start_us:
        longest_us = max(longest_us, time_us[fix] - time_us[fix - 1])
        fix -= 1
    return int(longest_us)
