"""Lets a second model draw the stretches where the first leaves the map in straight lines."""

import numpy as np

from trajlib.core import ragged
from trajlib.core.readings import readings_at, unknown_readings
from trajlib.core.trips import Context, Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.interface import Model, ModelSetup, Queries, Recovery
from trajlib.recovery.redrawing import redrawn
from trajlib.recovery.rows import Map, positions

# A shorter line hides no bend worth drawing. The lines of a learned link are all shorter.
SHORTEST_REDRAWN_M = 60.0


class WithOffMapModel:
    """Two models as one. Everything on the road stays as the first has it."""

    def __init__(self, setup: ModelSetup, on_map: Model, off_map: Model) -> None:
        self.on_map = on_map
        self.off_map = off_map
        self.roads = Map.of(setup.network)
        self.needs_roads = on_map.needs_roads
        self.is_trained = True

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Answer a batch."""
        routes, places, radius_m = first = self.on_map.recover(trips, queries, context)
        is_long_line = (routes.legs["edge"] == NO_EDGE) & (routes.legs["to_m"] > SHORTEST_REDRAWN_M)
        is_inferred = queries.is_inferred(trips)
        is_redrawn = is_inferred & is_long_line[places.leg]
        if not is_redrawn.any():
            return first
        # The second model sees the fixes, and the points at which the first hands over to it.
        is_anchor = ~is_inferred | ~is_redrawn & (np.roll(is_redrawn, 1) | np.roll(is_redrawn, -1))
        rows = np.unique(ragged.row_of_each(queries.offsets)[is_redrawn])
        offsets, query = ragged.take_rows(queries.offsets, rows)
        lon, lat, *_ = positions(self.roads, routes, places)
        readings = readings_at(trips.readings, queries.fix[query])
        if len(readings):
            readings[is_inferred[query]] = unknown_readings(1)
        points = Trips(offsets, queries.time_us[query], lon[query], lat[query], readings)
        anchor = np.cumsum(is_anchor[query]) - 1
        second = self.off_map.recover(
            points.where(is_anchor[query]),
            Queries(offsets, points.time_us, anchor),
            {name: values[rows] for name, values in context.items()},
        )
        lon[query], lat[query], *_ = positions(self.roads, second.routes, second.places)
        # A handover is itself inferred, so its doubt adds to the second model's.
        uncertainty_m = (radius_m * is_inferred)[query][is_anchor[query]]
        uncertainty_m = np.maximum(uncertainty_m, np.roll(uncertainty_m, -1))[anchor]
        radius_m = radius_m.copy()
        radius_m[is_redrawn] = np.hypot(second.radius90_m, uncertainty_m)[is_redrawn[query]]
        return Recovery(*redrawn(routes, places, is_redrawn, lon, lat), radius_m)
