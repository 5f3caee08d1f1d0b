"""Matches batches of trips to a network."""

import threading

import numpy as np

from trajlib.config.kernel_settings import Tuning
from trajlib.core import geo
from trajlib.core.arrays import Records
from trajlib.core.jit import borrowing
from trajlib.core.routes import LEG, Places, Routes
from trajlib.core.trips import Trips
from trajlib.matching.states import (
    MAX_STATES_PER_FIX,
    MAX_STREETS,
    STATE,
    Fixes,
    Roads,
)
from trajlib.matching.tracing import LEGS, LINES, Draft, trace
from trajlib.matching.tunnels import in_silence, longest_silence_s
from trajlib.matching.unfolding import Unfolded, unfold
from trajlib.matching.viterbi import decode
from trajlib.roads import search, trees
from trajlib.roads.costs import Costs, map_costs
from trajlib.roads.grid import FOOT
from trajlib.roads.network import Network
from trajlib.roads.router import END, START, Router, new_router

USUAL_LEGS_PER_FIX = 8


class Matcher:
    """A network, a driver's costs, and the cache of routes that makes later batches faster."""

    def __init__(
        self,
        network: Network,
        *,
        costs: Costs | None = None,
        cache_bytes: int = trees.BUDGET_BYTES,
    ) -> None:
        self.origin = network.origin
        self.lock = threading.Lock()  # Kernels release the GIL, and share one working memory.
        self.unfolded = unfold(network, costs or map_costs(network))
        graph = search.build_graph(self.unfolded.network, self.unfolded.costs)
        graph = search.price_barriers(graph, self.unfolded.network.barriers)
        self.router = new_router(graph, cache_bytes)  # Its edges are those of `unfolded`.
        self._matched_roads = self._lay_out(self.unfolded, self.router)

    def _lay_out(self, unfolded: Unfolded, router: Router) -> Roads:
        network = unfolded.network
        return Roads(
            router=router,
            silent_router=in_silence(router, network.tunnels),
            longest_silence_s=longest_silence_s(network),
            opposite=network.opposite,
            speed_mps=network.edges.speed_mps,
            vertices=network.vertices,
            grid=network.grid,
            sources=np.empty(2 * MAX_STATES_PER_FIX, np.int64),
            starts=np.empty(2 * MAX_STATES_PER_FIX, START),
            ends=np.empty(MAX_STATES_PER_FIX, END),
            feet=np.empty(MAX_STREETS, FOOT),
            path=np.empty(len(network), np.int32),
            next_copy=unfolded.next_copy,
        )

    def match(self, trips: Trips, tuning: Tuning) -> tuple[Routes, Places]:
        """Give each trip's route, and the place on it of each fix."""
        count = len(trips.time_us)
        x, y = geo.project(self.origin, trips.lon, trips.lat)
        fixes = Fixes(trips.time_us, trips.lon, trips.lat, x, y, trips.readings)
        states = np.empty(np.diff(trips.offsets).max(initial=0) * MAX_STATES_PER_FIX, STATE)
        offsets = np.zeros(trips.size + 1, np.int64)
        lines = np.empty((count, 4))
        legs = np.empty(USUAL_LEGS_PER_FIX * count, LEG)
        places = Places(np.empty(count, np.int64), np.empty(count))
        used = np.zeros(2, np.int64)
        done = 0
        while True:
            draft = Draft(Routes(offsets, legs, lines), places, used)
            with self.lock:
                done = _match_from(self._matched_roads, tuning, trips, fixes, states, draft, done)
            if done == trips.size:
                legs = legs[: used[LEGS]]
                self.unfolded.fold(legs["edge"])
                return Routes(offsets, legs, lines[: used[LINES]]), places
            full = legs
            legs = np.empty(4 * len(legs), LEG)
            legs.view(np.uint8)[: full.nbytes] = full.view(np.uint8)


@borrowing
def _match_from(
    roads: Roads,
    tuning: Tuning,
    trips: Trips,
    fixes: Fixes,
    states: Records,
    draft: Draft,
    done: int,
) -> int:
    """Match trips until the draft is full; return how many are finished."""
    for trip in range(done, len(trips.offsets) - 1):
        last = decode(roads, tuning, fixes, trips.offsets[trip], trips.offsets[trip + 1], states)
        legs, lines = draft.used[LEGS], draft.used[LINES]
        if not trace(roads, fixes, states, last, draft):
            draft.used[LEGS] = legs
            draft.used[LINES] = lines
            return trip
        draft.routes.offsets[trip + 1] = draft.used[LEGS]
    return len(trips.offsets) - 1
