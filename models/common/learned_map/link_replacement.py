"""Replaces a route's legs on learned links with the map's edges and straight lines."""

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints, Record, Records
from trajlib.core.jit import inlined, int64, kernel
from trajlib.core.routes import LEG, Places, Routes, add_up
from trajlib.core.vertices import NO_EDGE
from trajlib_models.common.learned_map.link_spans import LinkSpans


@kernel
def replace_links(
    links: LinkSpans, opposite: Ints, routes: Routes, places: Places
) -> tuple[Routes, Places]:
    """Give each leg on a link one leg for each span that it covers, and move `places` to those."""
    old = routes.legs
    first_span = np.zeros(len(old), np.int64)
    first_leg = np.zeros(len(old) + 1, np.int64)
    line_count = len(routes.lines)
    for i, leg in enumerate(old):
        count = 1
        if leg.edge >= links.first_link:
            first_span[i] = _find_span(links, leg.edge, leg.from_m)
            count += max(_find_span(links, leg.edge, leg.to_m) - first_span[i], 0)
            line_count += count
        first_leg[i + 1] = first_leg[i] + count
    legs = np.empty(first_leg[-1], LEG)
    lines = np.zeros((line_count, 4))
    lines[: len(routes.lines)] = routes.lines
    line = len(routes.lines)
    offsets = first_leg[routes.offsets]
    for trip in range(len(offsets) - 1):
        first, end = routes.offsets[trip], routes.offsets[trip + 1]
        for i in range(first, end):
            if old[i].edge < links.first_link:
                legs[first_leg[i]] = old[i]
                continue
            before = int64(old[max(i - 1, first)].edge)
            after = int64(old[min(i + 1, end - 1)].edge)
            for index in range(first_leg[i], first_leg[i + 1]):
                span = links.spans[first_span[i] + index - first_leg[i]]
                # Cars leave in mid-street, so a link may double back from its node. No car did.
                back = opposite[span.edge] if span.edge != NO_EDGE else NO_EDGE
                is_reversal = back != NO_EDGE and back in (before, after)
                _write_leg(span, old[i], is_reversal, legs[index], lines, line)
                line += 1
        add_up(legs[offsets[trip] : offsets[trip + 1]])
    moved = _move_places(links, old, legs, first_span, first_leg, places)
    return Routes(offsets, legs, lines), moved


@inlined
def _find_span(links: LinkSpans, link: int, along_m: float) -> int:
    """Return the index of the span of `link` that holds `along_m`."""
    span = links.offsets[link - links.first_link]
    last = links.offsets[link - links.first_link + 1] - 1
    while span < last and links.spans[span].end_m <= along_m:
        span += 1
    return int(span)


@inlined
def _compute_share(value: float, start: float, end: float) -> float:
    return min(max((value - start) / max(end - start, 1e-9), 0.0), 1.0)


@inlined
def _write_leg(
    span: Record, link_leg: Record, is_off_map: bool, leg: Record, lines: Floats, line: int
) -> None:
    """Make `leg` the part of `span` that `link_leg` covers, using `lines[line]` off the map."""
    from_share = _compute_share(link_leg.from_m, span.start_m, span.end_m)
    to_share = _compute_share(link_leg.to_m, span.start_m, span.end_m)
    if is_off_map or span.edge == NO_EDGE:
        ends = span.start_lon, span.start_lat, span.end_lon, span.end_lat
        lines[line, 0], lines[line, 1] = geo.between(*ends, from_share)
        lines[line, 2], lines[line, 3] = geo.between(*ends, to_share)
        leg.edge = NO_EDGE
        leg.line = line
        leg.from_m = 0.0
        leg.to_m = geo.distance_m(lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3])
    else:
        leg.edge = span.edge
        leg.line = -1
        leg.from_m = span.from_m + from_share * (span.to_m - span.from_m)
        leg.to_m = span.from_m + to_share * (span.to_m - span.from_m)


@kernel
def _move_places(
    links: LinkSpans, old: Records, legs: Records, first_span: Ints, first_leg: Ints, places: Places
) -> Places:
    moved = Places(first_leg[places.leg], places.along_m.copy())
    for i, old_index in enumerate(places.leg):
        link_leg = old[old_index]
        if link_leg.edge >= links.first_link:
            along_m = min(max(places.along_m[i], link_leg.from_m), link_leg.to_m)
            span_index = _find_span(links, link_leg.edge, along_m)
            span = links.spans[span_index]
            start_m = max(span.start_m, link_leg.from_m)
            share = _compute_share(along_m, start_m, min(span.end_m, link_leg.to_m))
            moved.leg[i] += max(span_index - first_span[old_index], 0)
            leg = legs[moved.leg[i]]
            moved.along_m[i] = leg.from_m + share * (leg.to_m - leg.from_m)
    return moved
