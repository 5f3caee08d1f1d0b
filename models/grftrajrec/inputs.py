"""Works out the network's inputs from the sparse fixes alone, in training as at night."""

from typing import Any, NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.learning.rcp import Candidates, candidate_probabilities
from trajlib.recovery.interface import ModelSetup, Queries
from trajlib.recovery.queries import evenly, share_of_gap
from trajlib_models.common.learned_map.lay_out import LearnedMap
from trajlib_models.common.learned_map.pieces import Gaps
from trajlib_models.common.local_time import local_hours
from trajlib_models.common.place_grid import Area
from trajlib_models.grftrajrec.candidates import list_candidates
from trajlib_models.grftrajrec.corridor import CorridorSearch
from trajlib_models.grftrajrec.graph import EDGE_BITS
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.grftrajrec.windows import Inputs, Windows, cut


class Sketch(NamedTuple):
    """A batch of trips as the matcher has it, cut into slots and windows."""

    gaps: Gaps
    slots: Queries
    when: Floats  # Each slot's share of its gap's time.
    windows: Windows
    inputs: Inputs


class Sketcher:
    """Makes sketches on one map."""

    def __init__(
        self, settings: GrfSettings, roads: LearnedMap, area: Area, setup: ModelSetup
    ) -> None:
        self.settings = settings
        self.map = roads
        self.area = area
        self.timezone = setup.timezone
        assert setup.network is not None
        self.users_map = setup.network  # RCP is prepared before there are any links.
        self.corridors = CorridorSearch.of(
            roads.searches, roads.matcher.unfolded.original, roads.statistics
        )

    def sketch(self, trips: Trips, vehicle: Ints, rcp: Candidates | None = None) -> Sketch:
        """Match the trips, and list what each slot may be; `vehicle` has a row for each trip."""
        settings = self.settings
        network = self.map.network
        trip = ragged.row_of_each(trips.offsets)
        hours = local_hours(trips.time_us, self.timezone)
        xy = self.map.metres(trips.lon, trips.lat)
        gaps = self.map.match(trips, hours)
        slots = evenly(trips, round(settings.slot_s * US_PER_S))
        with self.map.matcher.lock:
            on_map = self.corridors, network.grid, network.opposite, self.map.map_edges
            options = list_candidates(
                *on_map, gaps, xy, slots, settings.corridor_edges, settings.corridor
            )
        features = np.ascontiguousarray(self.map.describe(trips, gaps, hours, 0 * hours))
        edge = gaps.routes.legs["edge"][gaps.fixes.leg].astype(np.int64)
        fraction = np.asarray(
            (gaps.fixes.along_m / np.maximum(network.edges.length_m[edge], 1e-9)).clip(0, 1)
            * (edge >= 0),
            np.float32,
        )
        when = share_of_gap(trips.time_us, slots.fix, slots.time_us)
        logit, timing = _timing(trips, slots, when)

        by_slot = {f"slot_{name}": values for name, values in options._asdict().items()}
        by_slot |= {"slot_when": logit, "slot_known": np.hstack([features[slots.fix], timing])}
        elapsed_s = np.maximum(np.diff(trips.time_us, prepend=0), 1) / US_PER_S
        by_fix = {"fix_edge": edge, "fix_fraction": fraction, "fix_xy": xy, "fix_gap": features}
        by_fix["fix_speed"] = np.asarray(np.log1p(trips.hops_m() / elapsed_s) - 1.5, np.float32)
        by_fix["fix_cell_xy"] = self.area.metres(trips.lon, trips.lat)
        first = {"first_edge": edge, "first_fraction": fraction, "first_xy": xy, "trip": trip}
        first |= {"hour": hours.astype(np.int64), "vehicle": vehicle[trip]}

        if not settings.takes_rcp:
            rcp = Candidates.none(trips.size)
        shared = _as_keys(rcp or candidate_probabilities(self.users_map, trips))
        number = (slots.time_us - trips.time_us[trips.offsets[trip]][slots.fix]) / (
            settings.slot_s * US_PER_S
        )
        inputs = Inputs(by_slot, by_fix, first, shared, number)
        return Sketch(gaps, slots, when, cut(trips.offsets, slots, settings.window_slots), inputs)


def _as_keys(rcp: Candidates) -> dict[str, Any]:
    """Lay RCP out as `graph.Rcp` takes it."""
    owner = ragged.row_of_each(rcp.offsets)
    count = np.asarray(np.diff(rcp.offsets), np.float32)[owner]
    return {
        "rcp_key": np.append((owner << EDGE_BITS) + rcp.edge, 1 << 62),
        "rcp_value": np.append(rcp.probability * count, np.float32(0)),
    }


def _timing(trips: Trips, slots: Queries, when: Floats) -> tuple[Floats, Floats]:
    """Give the logit of each slot's share of its gap, and its features."""
    is_fix = when == 0
    logit = np.log(when + is_fix) - np.log1p(-when)
    since_s = (slots.time_us - trips.time_us[slots.fix]) / US_PER_S
    until_s = since_s * np.exp(-logit)
    columns = [is_fix, 2 * when - 1, logit / 2, *(np.log1p(s / 15) - 1 for s in (since_s, until_s))]
    return np.asarray(logit, np.float32), np.stack(
        [*columns, 4 * when * (1 - when)], -1, dtype=np.float32
    )
