"""Tells when a night's trips contradict the map's directions or connections wholesale.

Every map lacks some roads, so leaving it says little. What counts is driving along its own
streets against their direction, and between them where it has no route.
"""

import math
from collections.abc import Mapping

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import inlined, kernel
from trajlib.core.routes import Routes
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE, Vertices, segment_at
from trajlib.recovery.rows import Answer
from trajlib.roads.grid import FOOT, nearest_feet
from trajlib.roads.network import Grid, Network

COUNTS = ("oneway_hops", "wrong_way_hops", "street_hops", "unrouted_hops")
ONEWAY, WRONG_WAY, STREET, UNROUTED = range(len(COUNTS))

HOPS_PER_SAMPLE = 16
SHORTEST_HOP_M = 40.0  # A shorter one's direction is mostly noise.
LONGEST_HOP_US = 300 * US_PER_S
ON_STREET_M = 15.0
NEXT_STREET_M = 8.0  # A street this much further from a fix may as well be the one driven.
ALONG_COS = math.cos(math.radians(30))
MOST_STREETS = 4

LEAST_HOPS = 30
# On a sound map these are about 4% and 2% at 15 s, and reach 20% and 4% at four minutes.
MOST_WRONG_WAY_SHARE = 0.3
MOST_UNROUTED_SHARE = 0.15


def count_contradictions(network: Network, answer: Answer, *, is_routed: bool) -> dict[str, Ints]:
    """Give each trip's COUNTS, from a sample of its hops that depends on that trip alone.

    A hop is the move from one fix to the next. `is_routed` says that the model follows roads;
    the connections are not judged otherwise.
    """
    trips = answer.trips
    routes, places, _ = answer.recovery
    fix_leg = places.leg[answer.observed]
    hops = _sampled_hops(trips)
    ends = np.r_[hops, hops + 1]
    x, y = geo.project(network.origin, trips.lon[ends], trips.lat[ends])
    streets = (network.grid, network.vertices, network.edges.twin)
    counts = _count(*streets, trips, routes, fix_leg, hops, x, y)
    counts[[STREET, UNROUTED]] *= is_routed
    return dict(zip(COUNTS, counts, strict=True))


def map_warning(totals: Mapping[str, int]) -> str | None:
    """Say what seems wrong with the map, given the sums of a night's COUNTS."""
    oneway, wrong_way, street, unrouted = (totals[name] or 0 for name in COUNTS)
    faults = []
    if wrong_way >= LEAST_HOPS and wrong_way > MOST_WRONG_WAY_SHARE * oneway:
        faults.append(
            f"{wrong_way / oneway:.0%} of the driving on its one-way streets is against them, so "
            "its directions may be reversed, or two-way streets read as one-way"
        )
    if unrouted >= LEAST_HOPS and unrouted > MOST_UNROUTED_SHARE * street:
        faults.append(
            f"{unrouted / street:.0%} of the moves from street to street have no likely route on it"
            + ("" if faults else ", so its lines may not connect, or be one-way wrongly")
        )
    if not faults:
        return None
    return f"The trips contradict the map: {'; '.join(faults)}. Check roads.path and roads.columns."


@kernel
def _sampled_hops(trips: Trips) -> Ints:
    """Pick evenly spaced hops, by their first fix, from a start that each trip's own time sets."""
    hops = np.empty(len(trips.time_us) // HOPS_PER_SAMPLE + len(trips.offsets), np.int64)
    count = 0
    for trip in range(len(trips.offsets) - 1):
        first, end = trips.offsets[trip], trips.offsets[trip + 1]
        # By way of a prime, since loggers often report on round seconds.
        skipped = trips.time_us[first] // US_PER_S % 1009 % HOPS_PER_SAMPLE
        for fix in range(first + skipped, end - 1, HOPS_PER_SAMPLE):
            if trips.time_us[fix + 1] - trips.time_us[fix] <= LONGEST_HOP_US:
                hops[count] = fix
                count += 1
    return hops[:count]


@kernel
def _count(
    grid: Grid,
    vertices: Vertices,
    twin: Ints,
    trips: Trips,
    routes: Routes,
    fix_leg: Ints,
    hops: Ints,
    x: Floats,
    y: Floats,
) -> Ints:
    counts = np.zeros((len(COUNTS), len(trips.offsets) - 1), np.int64)
    feet = np.empty(MOST_STREETS, FOOT)
    trip = 0
    for start, fix in enumerate(hops):
        while trips.offsets[trip + 1] <= fix:
            trip += 1
        end = start + len(hops)
        dx, dy = float(x[end] - x[start]), float(y[end] - y[start])
        if math.hypot(dx, dy) < SHORTEST_HOP_M:
            continue
        found = nearest_feet(grid, x[start], y[start], NEXT_STREET_M, feet)
        if not found or feet[0].distance_m > ON_STREET_M:
            continue
        heading = _oneway_heading(vertices, twin, feet[:found], dx, dy)
        counts[ONEWAY, trip] += heading != 0
        counts[WRONG_WAY, trip] += heading < 0
        if nearest_feet(grid, x[end], y[end], 0.0, feet) and feet[0].distance_m <= ON_STREET_M:
            counts[STREET, trip] += 1
            counts[UNROUTED, trip] += _leaves_roads(
                routes.legs[fix_leg[fix] : fix_leg[fix + 1] + 1]
            )
    return counts


@inlined
def _oneway_heading(vertices: Vertices, twin: Ints, feet: Records, dx: float, dy: float) -> int:
    """Give 1 for a move along a one-way street, -1 for one against it, and 0 if neither is sure."""
    is_along = is_against = False
    for foot in feet:
        a = segment_at(vertices, foot.edge, foot.along_m)
        street_dx = vertices.x[a + 1] - vertices.x[a]
        street_dy = vertices.y[a + 1] - vertices.y[a]
        lengths = math.hypot(dx, dy) * math.hypot(street_dx, street_dy)
        cos = (dx * street_dx + dy * street_dy) / max(lengths, 1e-9)
        if abs(cos) > ALONG_COS and twin[foot.edge] != NO_EDGE:
            return 0
        is_along |= cos > ALONG_COS
        is_against |= cos < -ALONG_COS
    return int(is_along) - int(is_against)


@inlined
def _leaves_roads(legs: Records) -> bool:
    for leg in legs:  # noqa: SIM110 (numba has no generators)
        if leg.edge == NO_EDGE:
            return True
    return False
