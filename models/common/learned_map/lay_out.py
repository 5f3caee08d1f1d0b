"""Lays stored statistics onto today's map, and matches sparse trips on the result."""

import numpy as np

from trajlib.core import geo
from trajlib.core.arrays import Floats, Ints
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Context, Trips
from trajlib.matching.matcher import Matcher
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.radii import RADIUS90_PER_SIGMA
from trajlib.recovery.rows import Map, positions
from trajlib.roads import search
from trajlib.roads.alternatives import Searches
from trajlib_models.common.learned_map import edge_statistics, links, pieces
from trajlib_models.common.learned_map.dwell import bands_of
from trajlib_models.common.learned_map.features import gap_features
from trajlib_models.common.learned_map.link_replacement import replace_links
from trajlib_models.common.learned_map.link_spans import split_links
from trajlib_models.common.readings import reading_width

# With the links that the map lacks, there is less reason to leave it.
MATCHING = {"jump_nats": 18.0, "long_jump_nats": 14.0, "off_map_nats": 9.0}


class LearnedMap:
    """The map with its links, learned costs and usual times, and a matcher and router for it."""

    def __init__(self, setup: ModelSetup) -> None:
        assert setup.network is not None and setup.stored is not None
        self.map_edges, arrays = len(setup.network), setup.stored.arrays
        self.vehicles = {name: row for row, name in enumerate(setup.stored.info["vehicles"], 1)}
        self.network = links.with_links(setup.network, arrays)
        self.roads, self.statistics = (
            Map.of(self.network),
            edge_statistics.statistics_on_map(self.network, arrays),
        )
        self.matcher = Matcher(
            self.network, costs=edge_statistics.learned_costs(self.network, arrays)
        )
        graph = self.matcher.router.graph
        backward = search.reverse(graph, self.matcher.unfolded.network)
        self.searches = Searches(
            graph, self.matcher.router.search, backward, search.new_search(graph)
        )
        self.link_spans = split_links(setup.network, self.network)
        self.reading_width = reading_width(setup.stored)
        self.tuning = setup.tuning._replace(**MATCHING)
        self.fix_radius_m = RADIUS90_PER_SIGMA * self.tuning.gps_noise_m

    def match(self, trips: Trips, hours: Floats) -> pieces.Gaps:
        """Give every gap of a batch; `hours` are the fixes' local hours of the week."""
        every_gap = np.delete(np.arange(len(hours)), trips.offsets[1:] - 1)
        routes, fixes = self.matcher.match(trips, self.tuning)
        unfolded_edge = self.matcher.unfolded.find_edges(routes)
        return pieces.Gaps(routes, fixes, bands_of(hours), every_gap, unfolded_edge)

    def describe(
        self, trips: Trips, gaps: pieces.Gaps, hours: Floats, uncertainty_m: Floats
    ) -> Floats:
        """Give the features of the gap after each fix."""
        usual_s = np.zeros(len(hours))
        usual_s[gaps.first_fix] = pieces.usual_seconds(self.statistics, gaps)
        lon, lat, *_ = positions(self.roads, gaps.routes, gaps.fixes)
        snap_m = geo.distances_m(lon, lat, trips.lon, trips.lat)
        described = snap_m, usual_s, uncertainty_m, hours
        return gap_features(trips, gaps.routes, gaps.fixes, *described, self.reading_width)

    def vehicle_rows(self, context: Context) -> Ints:
        """Give each trip its vehicle's number, or 0 if the history lacks that vehicle."""
        return np.array([self.vehicles.get(name, 0) for name in context["vehicle_id"]], np.int64)

    def metres(self, lon: Floats, lat: Floats) -> Floats:
        """Give rows of metres east and north."""
        return np.column_stack(geo.project(self.network.origin, lon, lat))

    def publish(self, routes: Routes, places: Places) -> tuple[Routes, Places]:
        """Put an answer in terms of the user's map, which has no links."""
        return replace_links(self.link_spans, self.network.opposite, routes, places)
