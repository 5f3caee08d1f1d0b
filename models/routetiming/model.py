"""`routetiming`: the HMM with learned costs finds the way, and a small network times it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field

from trajlib.cleaning.vetting import as_seen
from trajlib.core import ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.routes import Places
from trajlib.core.trips import Context, Trips
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import History
from trajlib.recovery.interface import ModelSetup, Queries, Recovery, StoredModel
from trajlib.recovery.queries import at_dense_times, share_of_gap
from trajlib.recovery.rows import positions
from trajlib_models.common.learned_map import edge_statistics, pieces
from trajlib_models.common.learned_map.features import gap_width
from trajlib_models.common.learned_map.fitting import fit_statistics
from trajlib_models.common.learned_map.lay_out import LearnedMap
from trajlib_models.common.local_time import local_hours
from trajlib_models.routetiming import alternatives
from trajlib_models.routetiming.chooser import Chooser, choice_loss, choose
from trajlib_models.routetiming.net import TimingNet, read_out, timing_loss
from trajlib_models.trainable import UNKNOWN_SHARE, Batch, ModelSettings, Trainable, tensors

LONG_GAP_S = 100
CPU_PIECES_AT_A_TIME = 8192
GPU_PIECES_AT_A_TIME = 1 << 20


class RouteTimingSettings(ModelSettings):
    """The settings under `training.models.routetiming`."""

    width: int = Field(40, ge=4, le=1024)
    blocks: int = Field(2, ge=1, le=16)
    short_gap_pieces: int = Field(12, ge=4, le=256)
    long_gap_pieces: int = Field(40, ge=4, le=256)
    gaps_per_step: int = Field(256, ge=1)
    weighs_routes: bool = True


class Sketch(NamedTuple):
    """A batch of trips with its routes chosen, and what is known of the gap after each fix."""

    gaps: pieces.Gaps
    features: Floats
    vehicle: Ints
    weighed: Ints  # The first fixes of the gaps that had a choice of routes.
    options: Batch


class Inside(NamedTuple):
    """The queries strictly inside some gaps."""

    offsets: Ints
    query: Ints
    batch: Batch


def _inside(trips: Trips, queries: Queries, first_fix: Ints) -> Inside:
    starts = np.searchsorted(queries.fix, first_fix)
    ends = np.searchsorted(queries.fix, first_fix + 1)
    offsets, query = ragged.spans(starts + 1, ends - starts - 1)
    when = share_of_gap(trips.time_us, queries.fix[query], queries.time_us[query])
    return Inside(
        offsets,
        query,
        tensors(when=when.astype(np.float32), query_gap=ragged.row_of_each(offsets)),
    )


class RouteTiming(Trainable):
    """See docs/routetiming.md."""

    Settings = RouteTimingSettings

    def __init__(self, setup: ModelSetup) -> None:
        assert setup.stored is not None and setup.network is not None
        self.settings = RouteTimingSettings(**setup.stored.info["settings"])
        super().__init__(setup)
        self.map = LearnedMap(setup)

    @classmethod
    def survey(
        cls,
        setup: ModelSetup,
        settings: RouteTimingSettings,
        history: History,
        seconds: float,
        seed: int,
    ) -> StoredModel:
        """Learn the map's missing links, the roads' usual times and the drivers' routes."""
        fitted = fit_statistics(setup, history, seconds, seed)
        return StoredModel(fitted.info | {"is_gated": True}, fitted.arrays)

    def build_net(self) -> torch.nn.Module:
        """Make the two networks."""
        edges = edge_statistics.embedded_edges(self.stored.arrays)
        vehicles = len(self.stored.info["vehicles"])
        self.timer = TimingNet(
            self.settings.width,
            self.settings.blocks,
            edges,
            vehicles,
            gap_width(self.stored),
            is_gated=self.stored.info.get("is_gated", False),
        )
        self.chooser = Chooser(self.settings.width)
        return torch.nn.ModuleDict({"timer": self.timer, "chooser": self.chooser})

    def infer(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Choose routes, and place each query at the median of its distribution."""
        sketch = self._sketch(trips, context)
        places = Places(sketch.gaps.fixes.leg[queries.fix], sketch.gaps.fixes.along_m[queries.fix])
        radius_m = np.full(len(queries.fix), self.map.fix_radius_m)
        for gaps, inside in self._groups(trips, queries, sketch):
            batch = self.on_device(inside.batch)
            behind, spread, log_radius_m = read_out(
                self.timer(batch), batch["query_gap"], batch["when"]
            )
            median, spread = (
                torch.stack([behind @ batch["cuts"].diff(), spread]).double().cpu().numpy()
            )
            found = pieces.places_at(self.map.statistics, gaps, inside.offsets, median, spread)
            places.leg[inside.query], places.along_m[inside.query] = found
            radius_m[inside.query] = log_radius_m.exp().cpu().numpy()
        return Recovery(*self.map.publish(sketch.gaps.routes, places), radius_m)

    def batches(self, dense: Dense, is_seen: Bools, rng: np.random.Generator) -> Iterator[Batch]:
        """Route the seen fixes as at night, and add where the hidden ones were."""
        sparse = as_seen(dense.trips, is_seen)
        queries, hidden = at_dense_times(sparse, dense.trips)
        sketch = self._sketch(sparse, dense.context)
        sketch.vehicle[rng.random(len(sketch.vehicle)) < UNKNOWN_SHARE] = 0
        true_xy = self._metres(dense.trips.lon[hidden], dense.trips.lat[hidden])
        groups = list(self._groups(sparse, queries, sketch, rng))
        for index in rng.permutation(len(groups)):
            gaps, inside = groups[index]
            count = len(gaps.first_fix)
            cuts = inside.batch["cuts"].double().numpy()
            offsets = np.arange(count + 1) * len(cuts)
            shares = np.tile(cuts, count)
            ends = pieces.places_at(self.map.statistics, gaps, offsets, shares, 0 * shares)
            cut_xy = self._metres(*positions(self.map.roads, gaps.routes, ends)[:2]).view(
                count, -1, 2
            )
            yield inside.batch | {"cut_xy": cut_xy, "true_xy": true_xy[inside.query]}
        for rows in np.array_split(rng.permutation(len(sketch.weighed)), 3):
            inside = _inside(sparse, queries, sketch.weighed[rows])
            if len(inside.query):
                options = {name: values[rows] for name, values in sketch.options.items()}
                yield options | inside.batch | {"true_xy": true_xy[inside.query]}

    def loss(self, batch: Batch) -> torch.Tensor:
        """Score a batch of either network's."""
        if "facts" in batch:
            return choice_loss(self.chooser(batch), batch)
        return timing_loss(self.timer(batch), batch)

    def _metres(self, lon: Floats, lat: Floats) -> torch.Tensor:
        return torch.from_numpy(self.map.metres(lon, lat))

    def _sketch(self, trips: Trips, context: Context) -> Sketch:
        hours = local_hours(trips.time_us, self.setup.timezone)
        gaps = self.map.match(trips, hours)
        uncertainty_m = np.zeros(len(hours))
        every_gap = gaps.first_fix
        elapsed_s = np.diff(trips.time_us, append=0).astype(np.float32) / US_PER_S
        is_weighed = (elapsed_s[every_gap] > LONG_GAP_S) & self.settings.weighs_routes
        weighed = alternatives.can_vary(gaps._replace(first_fix=every_gap[is_weighed]))
        unfolded = self.map.matcher.unfolded
        with self.map.matcher.lock:
            options = alternatives.list_options(
                self.map.searches,
                alternatives.Bans(unfolded.original, unfolded.network.turns.banned),
                self.map.statistics,
                gaps._replace(first_fix=weighed),
                elapsed_s[weighed],
            )
        is_quiet = (gaps.band[weighed] % 4 == 0).astype(np.float32)
        batch = tensors(
            facts=options.facts,
            marks=options.marks,
            elapsed_s=elapsed_s[weighed],
            is_quiet=is_quiet,
        )
        with torch.no_grad():
            shipped = self.on_device(batch)
            chosen, uncertainty_m[weighed] = (
                x.cpu().numpy() for x in choose(self.chooser(shipped), shipped["marks"])
            )
        routes, fixes = alternatives.splice(
            self.map.statistics, trips.offsets, gaps._replace(first_fix=weighed), options, chosen
        )

        gaps = gaps._replace(routes=routes, fixes=fixes, unfolded_edge=unfolded.find_edges(routes))
        features = self.map.describe(trips, gaps, hours, uncertainty_m)
        vehicle = self.map.vehicle_rows(context)
        return Sketch(gaps, features, np.repeat(vehicle, np.diff(trips.offsets)), weighed, batch)

    def _groups(
        self, trips: Trips, queries: Queries, sketch: Sketch, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[pieces.Gaps, Inside]]:
        """Batch the gaps that hold queries by their number of pieces; into steps, with an `rng`."""
        asked = np.flatnonzero(np.bincount(queries.fix) > 1)
        settings = self.settings
        is_long = trips.time_us[asked + 1] - trips.time_us[asked] > LONG_GAP_S * US_PER_S
        pieces_at_a_time = GPU_PIECES_AT_A_TIME if self.is_on_card else CPU_PIECES_AT_A_TIME
        for fixes, count in (
            (asked[~is_long], settings.short_gap_pieces),
            (asked[is_long], settings.long_gap_pieces),
        ):
            size = settings.gaps_per_step if rng else pieces_at_a_time // count
            cuts = pieces.cuts(count)
            parts = np.array_split(
                rng.permutation(fixes) if rng else fixes, len(fixes) // size or 1
            )
            for part in filter(len, parts):
                gaps = sketch.gaps._replace(first_fix=part)
                inside = _inside(trips, queries, part)
                sums, edge = pieces.measure(self.map.statistics, gaps, cuts)
                inside.batch.update(tensors(sums=sums, edge=edge, cuts=cuts.astype(np.float32)))
                inside.batch.update(
                    tensors(gap=sketch.features[part], vehicle=sketch.vehicle[part])
                )
                yield gaps, inside
