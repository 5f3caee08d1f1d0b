"""Turns the best chain of states into a connected route, with a place on it for every fix."""

import math
from typing import NamedTuple

from trajlib.core import geo
from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.core.reach import compute_reach_m
from trajlib.core.routes import Places, Routes, locate, route_m_at
from trajlib.core.vertices import NO_EDGE, Vertices, locate_on_edge, segment_at
from trajlib.matching.states import (
    ALONG,
    JUMP,
    SILENT_ROUTE,
    Fixes,
    Roads,
    apart_m,
    apart_s,
    mirrored_m,
)
from trajlib.roads.router import cheapest_path

LEGS, LINES = 0, 1
# A skipped fix further than this from the route says nothing of how far along the car was.
TELLING_M = 60.0


class Draft(NamedTuple):
    """Routes that are being written."""

    routes: Routes
    places: Places
    used: Ints


@borrowing
def trace(roads: Roads, fixes: Fixes, states: Records, last: int, draft: Draft) -> bool:
    """Append one trip's route to the draft. Returns False if it ran out of legs."""
    legs = draft.routes.legs
    places = draft.places
    index = _reverse_chain(states, last)
    state = states[index]
    if draft.used[LEGS] + 1 > len(legs):
        return False
    _add_leg(draft, state.edge, state.along_m, state.along_m, 0.0)
    if state.edge == NO_EDGE:
        lon, lat = fixes.lon[state.fix], fixes.lat[state.fix]
        _set_line(draft, lon, lat, lon, lat)
    _place_at_end(draft, state.fix)
    while states[index].before >= 0:
        earlier = states[index]
        index = int64(states[index].before)
        state = states[index]
        if state.link == JUMP:
            if draft.used[LEGS] + state.fix - earlier.fix + 1 > len(legs):
                return False
            _jump(roads.vertices, fixes, earlier, state, draft)
        else:
            if not _drive(roads, state, draft):
                return False
            _place_at_end(draft, state.fix)
            if state.fix > earlier.fix + 1:
                _place_between(roads.vertices, fixes, earlier.fix, state.fix, legs, places)
    return True


@inlined
def _reverse_chain(states: Records, last: int) -> int:
    """Point each state of the chain at its successor instead; return the first."""
    after = -1
    index = last
    while index >= 0:
        before = int64(states[index].before)
        states[index].before = after
        after = index
        index = before
    return after


@inlined
def _add_leg(draft: Draft, edge: int, from_m: float, to_m: float, route_m: float) -> None:
    leg = draft.routes.legs[draft.used[LEGS]]
    leg.edge = edge
    leg.line = -1
    leg.from_m = from_m
    leg.to_m = to_m
    leg.route_m = route_m
    draft.used[LEGS] += 1


@inlined
def _continue_with(draft: Draft, edge: int, from_m: float, to_m: float) -> None:
    legs = draft.routes.legs
    last = draft.used[LEGS] - 1
    _add_leg(draft, edge, from_m, to_m, route_m_at(legs, last, legs[last].to_m))


@inlined
def _set_line(draft: Draft, lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> None:
    leg = draft.routes.legs[draft.used[LEGS] - 1]
    line = draft.routes.lines[draft.used[LINES]]
    line[0] = lon_a
    line[1] = lat_a
    line[2] = lon_b
    line[3] = lat_b
    leg.line, leg.to_m = draft.used[LINES], geo.distance_m(lon_a, lat_a, lon_b, lat_b)
    draft.used[LINES] += 1


@inlined
def _place_at_end(draft: Draft, fix: int) -> None:
    draft.places.leg[fix] = draft.used[LEGS] - 1
    draft.places.along_m[fix] = draft.routes.legs[draft.used[LEGS] - 1].to_m


@inlined
def _drive(roads: Roads, state: Record, draft: Draft) -> bool:
    graph = roads.router.graph
    legs = draft.routes.legs
    if draft.used[LEGS] + 2 > len(legs):
        return False
    if state.turned_round:
        leg = legs[draft.used[LEGS] - 1]
        along_m = mirrored_m(graph, leg.edge, leg.to_m)
        _continue_with(draft, graph.twin[leg.edge], along_m, along_m)
    leg = legs[draft.used[LEGS] - 1]
    if state.link == ALONG:
        leg.to_m = state.along_m
        return True
    source, target = int64(leg.edge), int64(state.edge)
    if state.link == SILENT_ROUTE:
        count = cheapest_path(roads.silent_router, source, target, roads.path)
    else:
        count = cheapest_path(roads.router, source, target, roads.path)
    if draft.used[LEGS] + count + 1 > len(legs):
        return False
    leg.to_m = graph.length_m[source]
    for i in range(count - 1, -1, -1):
        _continue_with(draft, roads.path[i], 0.0, graph.length_m[roads.path[i]])
    _continue_with(draft, target, 0.0, state.along_m)
    return True


@borrowing
def _jump(vertices: Vertices, fixes: Fixes, earlier: Record, state: Record, draft: Draft) -> None:
    """Cross free space, through every fix that is off the map."""
    last = draft.used[LEGS] - 1
    lon, lat = locate(draft.routes, vertices, last, draft.routes.legs[last].to_m)
    for fix in range(earlier.fix + 1, state.fix + 1):
        if fix < state.fix and earlier.edge != NO_EDGE:
            _place_at_end(draft, fix)  # Still standing where the road was left.
            continue
        _continue_with(draft, NO_EDGE, 0.0, 0.0)
        if fix < state.fix or state.edge == NO_EDGE:
            _set_line(draft, lon, lat, fixes.lon[fix], fixes.lat[fix])
            lon, lat = fixes.lon[fix], fixes.lat[fix]
        else:
            next_lon, next_lat = locate_on_edge(vertices, state.edge, state.along_m)
            _set_line(draft, lon, lat, next_lon, next_lat)
            _continue_with(draft, state.edge, state.along_m, state.along_m)
        _place_at_end(draft, fix)


@borrowing
def _place_between(
    vertices: Vertices, fixes: Fixes, first: int, last: int, legs: Records, places: Places
) -> None:
    """Place the fixes that the search passed over, each at or ahead of the one before it."""
    end_m = route_m_at(legs, places.leg[last], places.along_m[last])
    for fix in range(first + 1, last):
        leg = places.leg[fix - 1]
        start_m = route_m_at(legs, leg, places.along_m[fix - 1])
        limit_m = min(end_m, start_m + 2 * apart_m(fixes, fix - 1, fix) + 10)
        route_m, off_m = _nearest_route_m(vertices, legs, leg, start_m, limit_m, fixes, fix)
        if off_m > TELLING_M:
            elapsed_us = fixes.time_us[fix] - fixes.time_us[fix - 1]
            share = elapsed_us / (fixes.time_us[last] - fixes.time_us[fix - 1])
            route_m = start_m + share * (end_m - start_m)
        route_m = min(route_m, start_m + compute_reach_m(apart_s(fixes, fix - 1, fix)))
        route_m = max(route_m, end_m - compute_reach_m(apart_s(fixes, fix, last)))
        while leg < places.leg[last] and legs[leg + 1].route_m < route_m:
            leg += 1
        along_m = legs[leg].from_m + route_m - legs[leg].route_m
        least_m = places.along_m[fix - 1] if leg == places.leg[fix - 1] else legs[leg].from_m
        places.leg[fix], places.along_m[fix] = leg, min(max(along_m, least_m), legs[leg].to_m)


@inlined
def _nearest_route_m(
    vertices: Vertices,
    legs: Records,
    leg: int,
    start_m: float,
    limit_m: float,
    fixes: Fixes,
    fix: int,
) -> tuple[float, float]:
    """Find where a stretch of route passes closest to a fix, and how close."""
    best_m = start_m
    best_sq_m = math.inf
    while True:
        shift_m = legs[leg].route_m - legs[leg].from_m
        from_m = max(legs[leg].from_m, start_m - shift_m)
        to_m = min(legs[leg].to_m, limit_m - shift_m)
        edge = legs[leg].edge
        for a in range(segment_at(vertices, edge, from_m), vertices.offsets[edge + 1] - 1):
            x, y = fixes.x[fix] - vertices.x[a], fixes.y[fix] - vertices.y[a]
            dx, dy = vertices.x[a + 1] - vertices.x[a], vertices.y[a + 1] - vertices.y[a]
            a_m = float(vertices.along_m[a])
            b_m = float(vertices.along_m[a + 1])
            foot_m = a_m + geo.foot_on_segment(x, y, dx, dy)[0] * (b_m - a_m)
            foot_m = min(max(foot_m, a_m, from_m), b_m, to_m)
            share = (foot_m - a_m) / max(b_m - a_m, 1e-9)
            sq_m = (x - share * dx) ** 2 + (y - share * dy) ** 2
            if sq_m < best_sq_m:
                best_m = foot_m + shift_m
                best_sq_m = sq_m
            if b_m >= to_m:
                break
        if route_m_at(legs, leg, legs[leg].to_m) >= limit_m:
            return best_m, math.sqrt(best_sq_m)
        leg += 1
