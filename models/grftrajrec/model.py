"""`grftrajrec` on the shared training loop and recovery interface."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from trajlib.cleaning.vetting import as_seen
from trajlib.core.arrays import Bools
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Context, Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.history_tables import Dense, Thinned
from trajlib.learning.prepared import History
from trajlib.recovery import pacing
from trajlib.recovery.interface import ModelSetup, Queries, Recovery, StoredModel
from trajlib.recovery.queries import interpolate
from trajlib_models.common.learned_map import links, pieces
from trajlib_models.common.learned_map.fitting import fit_statistics
from trajlib_models.common.learned_map.lay_out import LearnedMap
from trajlib_models.common.place_grid import Area, fit_places
from trajlib_models.grftrajrec import stitching
from trajlib_models.grftrajrec.decoder import Decoded, decoding_loss
from trajlib_models.grftrajrec.encoder import CELLS_M
from trajlib_models.grftrajrec.inputs import Sketch, Sketcher
from trajlib_models.grftrajrec.labels import labels
from trajlib_models.grftrajrec.net import GrfNet
from trajlib_models.grftrajrec.node2vec import node2vec
from trajlib_models.grftrajrec.road_tables import learned_edges
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.grftrajrec.windows import packed_batches
from trajlib_models.trainable import UNKNOWN_SHARE, Batch, Trainable

FITTING_SHARE = 0.6  # Fitting the statistics takes its own shares of this part of the budget.
BATCHES_FOR_CELLS = 20
CPU_WINDOWS_AT_A_TIME = 1024
GPU_WINDOWS_AT_A_TIME = 8192
# In right edges: for each metre of route, and for each radius between a choice and the likely ones.
ROUTE_PRICE = 0.002
ERROR_PRICE = 3.0
LAST_RESORT_PRICE = 0.3  # The matcher's own place counts this much below the worst choice.


class GrfTrajRec(Trainable):
    """See docs/grftrajrec.md."""

    Settings = GrfSettings

    def __init__(self, setup: ModelSetup) -> None:
        assert setup.stored is not None
        self.settings = GrfSettings(**setup.stored.info["settings"])
        self.map = LearnedMap(setup)
        super().__init__(setup)
        self.takes_rcp = self.settings.takes_rcp
        self.sketcher = Sketcher(self.settings, self.map, Area.of(self.stored.arrays), setup)

    @classmethod
    def survey(
        cls, setup: ModelSetup, settings: GrfSettings, history: History, seconds: float, seed: int
    ) -> StoredModel:
        """Learn the map as `routetiming` does, and add node2vec and the cells that are visited."""
        assert setup.network is not None
        stored = fit_statistics(setup, history, FITTING_SHARE * seconds, seed)
        network = links.with_links(setup.network, stored.arrays)
        arrays = stored.arrays
        edges = network.index_of(arrays["edge_id"][learned_edges(arrays, settings.least_passes)])
        arrays["node2vec"] = node2vec(network.turns, edges, settings.graph_width, seed)
        some = itertools.islice(history.dense("train", seed), BATCHES_FOR_CELLS)
        return StoredModel(
            stored.info, arrays | fit_places((dense.trips for dense in some), CELLS_M)
        )

    def build_net(self) -> torch.nn.Module:
        """Make the network, for today's map."""
        self.grf = GrfNet(self.settings, self.map.network, self.stored)
        return self.grf

    def batches(self, dense: Dense, is_seen: Bools, rng: np.random.Generator) -> Iterator[Batch]:
        """Make batches of a thinning that has no RCP yet."""
        return self.lessons(Thinned(dense, is_seen), rng)

    def lessons(self, thinned: Thinned, rng: np.random.Generator) -> Iterator[Batch]:
        """Sketch the seen fixes as at night, and add the dense match as labels."""
        dense = thinned.dense
        sparse = as_seen(dense.trips, thinned.is_seen)
        is_known = rng.random(dense.trips.size) > UNKNOWN_SHARE
        vehicle = self.map.vehicle_rows(dense.context) * is_known
        _, slots, _, windows, inputs = self.sketcher.sketch(sparse, vehicle, thinned.rcp)
        inputs.by_slot.update(labels(self.map, dense, slots, inputs.by_slot["slot_edge"]))
        batch_size = self.settings.get_windows_per_step(is_on_gpu=self.is_on_card)
        batches = list(packed_batches(inputs, slots, windows, batch_size))
        return (batches[index][0] for index in rng.permutation(len(batches)))

    def loss(self, batch: Batch) -> torch.Tensor:
        """Score a batch."""
        return decoding_loss(self.grf(batch), batch, self.settings.fraction_weight)

    def infer(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Decode the slots, join them into routes, and travel between them to the queries."""
        sketch = self.sketcher.sketch(trips, self.map.vehicle_rows(context))
        slots = sketch.slots
        decoded = self._decode(sketch)
        routes, places = self._stitch(sketch, decoded)
        times = (slots.offsets, slots.time_us)
        pace = self.map.roads.pace_s_per_m
        places = pacing.travel_between(routes, pace, *times, places, queries)
        radius_m = decoded.log_radius_m.exp().numpy()
        radius_m[sketch.when == 0] = self.map.fix_radius_m
        return Recovery(
            *self.map.publish(routes, places), interpolate(*times, radius_m.astype(float), queries)
        )

    def _stitch(self, sketch: Sketch, decoded: Decoded) -> tuple[Routes, Places]:
        router = self.map.matcher.router
        unfolded = self.map.matcher.unfolded
        routes = sketch.gaps.routes._replace(legs=sketch.gaps.routes.legs.copy())
        routes.legs["edge"] = sketch.gaps.unfolded_edge
        slots = sketch.slots
        matched = self._matched_places(sketch)
        states = stitching.add_copies(self._states(sketch, matched, decoded), unfolded.next_copy)
        with self.map.matcher.lock:
            chosen = stitching.choose(router, routes.legs, matched, slots, states, ROUTE_PRICE)
            routes, places = stitching.join(router, routes, matched, slots, states, chosen)
        unfolded.fold(routes.legs["edge"])
        return routes, places

    def _decode(self, sketch: Sketch) -> Decoded:
        size = GPU_WINDOWS_AT_A_TIME if self.is_on_card else CPU_WINDOWS_AT_A_TIME
        batches = packed_batches(sketch.inputs, sketch.slots, sketch.windows, size)
        parts, slots = zip(
            *((self.grf(self.on_device(batch)), slot) for batch, slot in batches), strict=True
        )
        order = torch.from_numpy(np.argsort(np.concatenate(slots)))
        return Decoded(*(torch.cat(values).cpu()[order] for values in zip(*parts, strict=True)))

    def _matched_places(self, sketch: Sketch) -> Places:
        """Drive the matcher's routes at the usual pace."""
        gaps, slots, when = sketch.gaps, sketch.slots, sketch.when
        places = Places(gaps.fixes.leg[slots.fix], gaps.fixes.along_m[slots.fix])
        first_fix, offsets = np.unique(slots.fix[when > 0], return_index=True)
        shares = when[when > 0]
        places.leg[when > 0], places.along_m[when > 0] = pieces.places_at(
            self.map.statistics,
            gaps._replace(first_fix=first_fix),
            np.r_[offsets, len(shares)],
            shares,
            0 * shares,
        )
        return places

    def _states(self, sketch: Sketch, matched: Places, decoded: Decoded) -> stitching.States:
        """Price each choice: its chance of being right, less its distance from the likely ones."""
        apart_m = torch.cdist(decoded.xy, decoded.xy, compute_mode="donot_use_mm_for_euclid_dist")
        miss_m = (apart_m * decoded.log_probability.softmax(-1)[:, None]).sum(-1)
        miss = (miss_m / decoded.log_radius_m.exp()[:, None]).numpy() * (sketch.when > 0)[:, None]
        edge = decoded.edge.numpy()
        probability = decoded.log_probability.exp().double().numpy()
        own_edge = sketch.gaps.unfolded_edge[matched.leg]
        is_usable = (edge != NO_EDGE) & (own_edge != NO_EDGE)[:, None] & (probability > 0)
        gain = np.where(is_usable, probability - ERROR_PRICE * miss, -np.inf)
        own_gain = gain.min(1, initial=0, where=is_usable) - LAST_RESORT_PRICE
        along_m = decoded.fraction.numpy() * self.map.roads.length_m[edge].astype(float)
        pairs: Any = (own_edge, edge), (matched.along_m, along_m), (own_gain, gain)
        return stitching.States(*map(np.column_stack, pairs))
