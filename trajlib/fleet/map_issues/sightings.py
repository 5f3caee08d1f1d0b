"""Notes where a batch's trips stray from the roads, drive the wrong way or take a banned turn.

Beside those go totals of the ordinary traffic, since a busy road has some of each from noise alone.
"""

from typing import NamedTuple

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.columns import factorize
from trajlib.core.jit import kernel
from trajlib.core.vertices import NO_EDGE
from trajlib.fleet.map_issues.cover import ENCLOSED, OUTSIDE, cover_of
from trajlib.recovery.rows import Answer
from trajlib.roads.network import BannedPaths, Network, Turns

# The kinds of sighting, and then of total.
STRAY, BREAK, WRONG_WAY, BANNED_TURN, FIXES_IN_CELL, FIXES_ON_EDGE, TURNS_FROM_EDGE = range(7)
SIGHTING = np.dtype(
    [
        ("kind", "i1"),
        ("key", "i8"),  # A cell, an edge, or two edges as one number.
        ("count", "i4"),  # Of fixes or turns.
        ("aside_m", "f4"),  # The fixes' mean distance to the right of a wrong way.
        ("trip", "i8"),
        ("vehicle", "i8"),
        ("lon", "f8"),
        ("lat", "f8"),
    ]
)
CELL_M = 12.0
STRAY_M = 18.0
MOVING_MPS = 1.5  # A car that waits off the road is in a car park or at a rank.
# In a gap this short, the route between the fixes is as good as seen.
SEEN_GAP_S = 30.0
SEEN_LINE_M = 250.0
SEEN_TURN_M = 400.0
LONGEST_BREAK_S = 180.0
HALF_KEY = 32


class Drivers(NamedTuple):
    """A number for each trip, and one for its vehicle."""

    trip: Ints
    vehicle: Ints


class _Fixes(NamedTuple):
    trip: Ints
    leg: Ints
    east_m: Floats  # From its place on the route to where it was seen.
    north_m: Floats
    is_moving: Bools
    gap_s: Floats  # To the next fix.


def sightings(network: Network, answer: Answer, drivers: Drivers) -> Records:
    """Give a batch's SIGHTING rows. Each trip's depend on it alone, and totals add up."""
    fixes = _describe_fixes(answer)
    is_off_map = answer.recovery.routes.legs["edge"][fixes.leg] == NO_EDGE
    is_stray = is_off_map | (fixes.east_m**2 + fixes.north_m**2 > STRAY_M**2)
    is_abroad = _is_abroad(network, answer, fixes, is_stray)
    parts = [
        *_strays(network, answer, fixes, drivers, is_stray, is_abroad),
        _breaks(answer, fixes, drivers, is_abroad),
        *_wrong_ways(network, answer, fixes, drivers),
        *_banned_turns(network, answer, fixes, drivers),
    ]
    return np.concatenate(parts)


def cells_of(network: Network, lon: Floats, lat: Floats) -> Ints:
    """Give each place's cell, with its column in the high half and its row in the low."""
    column, row = (
        np.floor(m / CELL_M).astype(np.int64) for m in geo.project(network.origin, lon, lat)
    )
    return (column << HALF_KEY) + row


def added_up(rows: Records) -> Records:
    """Give one date's sightings with one row for each total."""
    totals = (
        rows[rows["kind"] == kind] for kind in (FIXES_IN_CELL, FIXES_ON_EDGE, TURNS_FROM_EDGE)
    )
    summed = (_totals(some["kind"][0], some["key"], some["count"]) for some in totals if len(some))
    return np.concatenate([rows[rows["kind"] < FIXES_IN_CELL], *summed])


def _totals(kind: int, key: Ints, count: Ints | None = None) -> Records:
    """Count by key."""
    which, keys = factorize(np.ascontiguousarray(key, np.int64))
    rows = np.zeros(len(keys), SIGHTING)
    rows["kind"] = kind
    rows["key"] = keys
    rows["count"] = np.bincount(which, count, len(keys))
    return rows


def _rows(kind: int, drivers: Drivers, trip: Ints, **columns: Ints | Floats) -> Records:
    rows = np.zeros(len(trip), SIGHTING)
    rows["kind"] = kind
    rows["trip"] = drivers.trip[trip]
    rows["vehicle"] = drivers.vehicle[trip]
    for name, values in columns.items():
        rows[name] = values
    return rows


def _describe_fixes(answer: Answer) -> _Fixes:
    trips = answer.trips
    observed = np.flatnonzero(answer.observed)
    lon, lat, *_ = answer.positions
    gap_s = np.diff(trips.time_us, append=0) / US_PER_S
    gap_s[trips.offsets[1:] - 1] = np.inf
    has_come = trips.hops_m() > MOVING_MPS * np.roll(gap_s, 1)
    east_m, north_m = geo.offsets_m(lon[observed], lat[observed], trips.lon, trips.lat)
    leg = answer.recovery.places.leg[observed]
    is_moving = has_come & np.roll(has_come, -1)
    return _Fixes(ragged.row_of_each(trips.offsets), leg, east_m, north_m, is_moving, gap_s)


def _strays(
    network: Network,
    answer: Answer,
    fixes: _Fixes,
    drivers: Drivers,
    is_stray: Bools,
    is_abroad: Bools,
) -> list[Records]:
    """Note the moving fixes that lie beside the roads, and the short lines that cross no road."""
    trips = answer.trips
    routes = answer.recovery.routes
    is_free = routes.legs["edge"] == NO_EDGE
    stray = np.flatnonzero(is_stray & fixes.is_moving & ~is_abroad)

    line = np.flatnonzero(is_free & (routes.legs["to_m"] <= SEEN_LINE_M))
    start = np.searchsorted(fixes.leg, line).clip(1, None) - 1  # The fix that each sets off from.
    is_seen = (
        (fixes.gap_s[start] <= SEEN_GAP_S) & ~is_abroad[start] & ~np.roll(is_abroad, -1)[start]
    )
    line, start = line[is_seen], start[is_seen]
    marks = (routes.legs["to_m"][line] // CELL_M).astype(np.int64)
    offsets, mark = ragged.spans(0 * marks, marks)
    which = ragged.row_of_each(offsets)
    ends = routes.lines[routes.legs["line"][line[which]]]
    marked = ends[:, :2] + ((mark + 0.5) / marks[which])[:, None] * (ends[:, 2:] - ends[:, :2])

    lon, lat = np.r_[trips.lon[stray], marked[:, 0]], np.r_[trips.lat[stray], marked[:, 1]]
    trip = fixes.trip[np.r_[stray, start[which]]]
    on_road = np.flatnonzero(fixes.is_moving & ~is_stray)
    cell = cells_of(network, trips.lon[on_road], trips.lat[on_road])
    return [
        _rows(STRAY, drivers, trip, key=cells_of(network, lon, lat), lon=lon, lat=lat),
        _totals(FIXES_IN_CELL, cell),
    ]


def _breaks(answer: Answer, fixes: _Fixes, drivers: Drivers, is_abroad: Bools) -> Records:
    """Note the edges at which a trip leaves the roads and joins them again."""
    routes = answer.recovery.routes
    edge = routes.legs["edge"]
    is_free = edge == NO_EDGE
    left = np.flatnonzero(~is_free[:-1] & is_free[1:])
    joined = np.append(np.flatnonzero(is_free[:-1] & ~is_free[1:]) + 1, len(edge))
    joined = joined[np.searchsorted(joined, left, "right")]
    trip = np.searchsorted(routes.offsets, left, "right") - 1
    first = np.searchsorted(fixes.leg, left, "right") - 1
    last = np.searchsorted(fixes.leg, joined)
    doubtful_before = ragged.offsets_of(is_abroad | (fixes.gap_s > LONGEST_BREAK_S))
    is_noted = (joined < routes.offsets[trip + 1]) & (
        doubtful_before[last] == doubtful_before[first]
    )
    key = (edge[left[is_noted]].astype(np.int64) << HALF_KEY) + edge[joined[is_noted]]
    return _rows(BREAK, drivers, trip[is_noted], key=key)


def _is_abroad(network: Network, answer: Answer, fixes: _Fixes, is_stray: Bools) -> Bools:
    """Tell the runs of stray fixes that pass the map's outer border, or may be about to."""
    trips = answer.trips
    stray = np.flatnonzero(is_stray)
    is_abroad = np.zeros(len(is_stray), bool)
    if not len(stray):
        return is_abroad
    starts_run = (np.diff(stray, prepend=-2) > 1) | (np.diff(fixes.trip[stray], prepend=-1) > 0)
    run = np.cumsum(starts_run) - 1
    is_open = np.bincount(run, np.isin(stray, np.r_[trips.offsets[:-1], trips.offsets[1:] - 1])) > 0
    cover = cover_of(network).at(*geo.project(network.origin, trips.lon[stray], trips.lat[stray]))
    is_beyond = (cover == OUTSIDE) | (is_open[run] & (cover != ENCLOSED))
    is_abroad[stray] = (np.bincount(run, is_beyond) > 0)[run]
    return is_abroad


def _wrong_ways(network: Network, answer: Answer, fixes: _Fixes, drivers: Drivers) -> list[Records]:
    """Note each edge of the runs against one-way streets that a fix bears out."""
    routes = answer.recovery.routes
    edge = routes.legs["edge"]
    is_on_road = (edge[fixes.leg] != NO_EDGE) & fixes.is_moving
    lawful = _totals(FIXES_ON_EDGE, edge[fixes.leg[is_on_road]])
    lawful = lawful[network.edges.twin[lawful["key"]] == NO_EDGE]
    is_wrong = np.append(network.is_wrong_way, False)[edge]
    leg = np.flatnonzero(is_wrong)
    trip = np.searchsorted(routes.offsets, leg, "right") - 1
    run = np.cumsum((np.diff(leg, prepend=-2) > 1) | (np.diff(trip, prepend=-1) > 0)) - 1

    fix = np.flatnonzero(is_wrong[fixes.leg] & fixes.is_moving)
    of_fix = np.searchsorted(leg, fixes.leg[fix])
    heading = answer.points.columns["heading_deg"][answer.observed][fix] * geo.RADIANS
    right_m = np.nan_to_num(
        fixes.east_m[fix] * np.cos(heading) - fixes.north_m[fix] * np.sin(heading)
    )
    count = np.bincount(of_fix, minlength=len(leg))
    aside_m = np.bincount(of_fix, right_m, len(leg)) / np.maximum(count, 1)
    is_in_short_gap = fixes.gap_s[np.searchsorted(fixes.leg, leg).clip(1, None) - 1] <= SEEN_GAP_S
    is_seen = (np.bincount(run, count + is_in_short_gap) > 0)[run]
    rows = _rows(WRONG_WAY, drivers, trip, key=edge[leg], count=count, aside_m=aside_m)
    return [rows[is_seen], lawful]


def _banned_turns(
    network: Network, answer: Answer, fixes: _Fixes, drivers: Drivers
) -> list[Records]:
    """Note the banned turns between two fixes that leave no room for the way round."""
    routes, places, _ = answer.recovery
    legs = routes.legs
    turn, last, is_banned = _restricted_turns(
        network.turns, network.banned_paths, routes.offsets, legs
    )
    before = np.searchsorted(fixes.leg, turn, "right") - 1
    after = np.searchsorted(fixes.leg, np.maximum(last, turn + 1))
    along_m = places.along_m[answer.observed]
    route_m = legs["route_m"][fixes.leg] + along_m - legs["from_m"][fixes.leg]
    via_m = legs["route_m"][last] - legs["route_m"][turn + 1]
    is_seen = route_m[after] - route_m[before] <= SEEN_TURN_M + via_m
    edge = legs["edge"].astype(np.int64)
    key = (edge[turn] << HALF_KEY) + edge[last]
    rows = _rows(BANNED_TURN, drivers, fixes.trip[before], key=key)
    return [
        rows[is_seen & is_banned],
        _totals(TURNS_FROM_EDGE, edge[turn[is_seen]]),
    ]


@kernel
def _restricted_turns(
    turns: Turns, paths: BannedPaths, offsets: Ints, legs: Records
) -> tuple[Ints, Ints, Bools]:
    """List the legs that end where some way on is banned: where each goes, and if that way is."""
    first_edges = paths.edge[paths.offsets[:-1]]  # Rising, since the paths are sorted.
    found = [(0, 0, False)][:0]
    for trip in range(len(offsets) - 1):
        for leg in range(offsets[trip], offsets[trip + 1] - 1):
            edge = legs[leg].edge
            if edge == NO_EDGE or legs[leg + 1].edge == NO_EDGE or legs[leg + 1].from_m > 0:
                continue
            last = leg + 1
            is_restricted = is_banned = False
            for turn in range(turns.offsets[edge], turns.offsets[edge + 1]):
                is_restricted |= turns.banned[turn]
                is_banned |= turns.banned[turn] and turns.onto[turn] == legs[last].edge
            path = np.searchsorted(first_edges, edge)
            while path < len(first_edges) and first_edges[path] == edge:
                is_restricted = True
                edges = paths.edge[paths.offsets[path] : paths.offsets[path + 1]]
                driven = 1
                while (
                    driven < min(len(edges), offsets[trip + 1] - leg)
                    and legs[leg + driven].edge == edges[driven]
                ):
                    driven += 1
                if driven == len(edges) and not is_banned:
                    last = leg + driven - 1
                    is_banned = True
                path += 1
            if is_restricted:
                found.append((leg, last, is_banned))
    return (
        np.array([each[0] for each in found]),
        np.array([each[1] for each in found]),
        np.array([each[2] for each in found]),
    )
