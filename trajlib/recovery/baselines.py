"""The models that need no training."""

import functools

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Bools, Floats
from trajlib.core.jit import kernel
from trajlib.core.routes import Places, Routes, straight_routes
from trajlib.core.trips import Context, Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.matcher import Matcher
from trajlib.recovery import curves, pacing
from trajlib.recovery.interface import ModelSetup, Queries, Recovery
from trajlib.recovery.queries import share_of_gap
from trajlib.recovery.radii import compute_radii_m
from trajlib.recovery.redrawing import redrawn
from trajlib.recovery.speed_profile import pace_by_speeds
from trajlib.roads.costs import map_pace_s_per_m
from trajlib.roads.network import Network


class Linear:
    """Straight lines between fixes, at constant speed."""

    needs_roads = False
    is_trained = False

    def __init__(self, setup: ModelSetup) -> None:
        self.tuning = setup.tuning
        self.pace_s_per_m: Floats = pacing.NO_PACE

    def route(self, trips: Trips) -> tuple[Routes, Places]:
        """Give each trip's route and the place of each fix on it."""
        return straight_routes(trips)

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Travel along each trip's route."""
        routes, fixes = self.route(trips)
        places = pacing.travel(routes, self.pace_s_per_m, trips, fixes, queries, self.needs_roads)
        radius_m = compute_radii_m(routes, trips, fixes, queries, places, self.tuning.gps_noise_m)
        return Recovery(routes, places, radius_m)


class Spline(Linear):
    """A curve through each fix's velocity: the one that it reports, or else its neighbours'."""

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Bend the straight lines."""
        straight = super().recover(trips, queries, context)
        return _curved(straight, trips, queries, queries.is_inferred(trips), guesses=True)


class Hmm(Linear):
    """The map matcher's route, driven at the roads' usual pace."""

    needs_roads = True

    def __init__(self, setup: ModelSetup) -> None:
        super().__init__(setup)
        assert setup.network is not None
        self.vertices = setup.network.vertices
        self.matcher = _matcher_for(setup.network)
        self.pace_s_per_m = map_pace_s_per_m(setup.network)

    def route(self, trips: Trips) -> tuple[Routes, Places]:
        """Match the trips."""
        return self.matcher.match(trips, self.tuning)

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Travel along each trip's route, at the speeds read and off the map on their curve."""
        matched = super().recover(trips, queries, context)
        if not len(trips.readings):
            return matched
        routes, places, _ = matched
        is_inferred = queries.is_inferred(trips)
        fixes = Places(places.leg[~is_inferred], places.along_m[~is_inferred])
        clock_s = pacing.usual_clock(routes, self.pace_s_per_m)
        pace_by_speeds(self.vertices, routes, clock_s, trips, fixes, queries, places)
        is_off_map = routes.legs["edge"][places.leg] == NO_EDGE
        return _curved(matched, trips, queries, is_off_map & is_inferred, guesses=False)


def _curved(
    straight: Recovery, trips: Trips, queries: Queries, is_free: Bools, *, guesses: bool
) -> Recovery:
    """Move the queries that lie on straight lines to the curve between those lines' ends."""
    routes, places, radius_m = straight
    offset_m = curves.offsets_m(trips, queries, is_free, guesses)
    is_free = is_free & np.isin(places.leg, places.leg[offset_m.any(1)])
    share = share_of_gap(trips.time_us, queries.fix, queries.time_us)
    lon, lat = _on_lines(routes, places, np.where(is_free, share, 1.0))
    return Recovery(*redrawn(routes, places, is_free, *geo.moved(lon, lat, offset_m)), radius_m)


@kernel
def _on_lines(routes: Routes, places: Places, share: Floats) -> tuple[Floats, Floats]:
    """Go a share of the way along each place's line. Other places' values mean nothing."""
    lon, lat = np.zeros((2, len(share)))
    for query, leg in enumerate(places.leg):
        if routes.legs[leg].edge == NO_EDGE:
            line = routes.lines[routes.legs[leg].line]
            lon[query], lat[query] = geo.between(line[0], line[1], line[2], line[3], share[query])
    return lon, lat


@functools.lru_cache(maxsize=2)
def _matcher_for(network: Network) -> Matcher:
    return Matcher(network)
