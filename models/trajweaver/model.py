"""`trajweaver` on the shared training loop and recovery interface."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from trajlib.cleaning.vetting import as_seen
from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.ragged import cut_by_total
from trajlib.core.routes import straight_routes
from trajlib.core.seeding import normal_pairs, trip_seeds
from trajlib.core.trips import Context, Trips
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import History
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import ModelSetup, Queries, Recovery, StoredModel
from trajlib.recovery.queries import at_dense_times, evenly, interpolate
from trajlib.recovery.radii import RADIUS90_PER_SIGMA
from trajlib.recovery.rows import Map, positions
from trajlib_models.common import devices
from trajlib_models.common.place_grid import Area
from trajlib_models.common.readings import reading_width, with_readings
from trajlib_models.trainable import Batch, Trainable, tensors
from trajlib_models.trajweaver import contexts, sampling, schedule
from trajlib_models.trajweaver.batch_manager import BatchManager
from trajlib_models.trajweaver.fitting import fit_statistics
from trajlib_models.trajweaver.gaps import describe_gaps, describe_moments
from trajlib_models.trajweaver.guide import Guess, guide_loss
from trajlib_models.trajweaver.net import WeaverNet
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.weaving import Weaver, in_windows, window_slots

STANDING_M = 1.0
SCORED_PER_GAP = 4  # A gap's errors go together, so more of its hidden fixes would teach little.
DIFFUSION_WEIGHT = 0.25
CPU_SLOTS_AT_A_TIME = 8192
GPU_SLOTS_AT_A_TIME = 262_144


def _under(prefix: str, batch: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): v for name, v in batch.items() if name.startswith(prefix)}


class TrajWeaver(Trainable):
    """See docs/trajweaver.md."""

    Settings = WeaverSettings
    needs_roads = False
    gains_from_cpu_bfloat16 = True

    def __init__(self, setup: ModelSetup) -> None:
        assert setup.stored is not None
        self.settings = WeaverSettings(**setup.stored.info["settings"])
        self.contexts = contexts.Contexts(self.settings.contexts, setup.stored, setup.timezone)
        self.window_slots = self.settings.get_window_slots(setup.stored.info.get("trip_slots"))
        self.windows_per_rung = self.settings.get_windows_per_rung(self.window_slots)
        super().__init__(setup)
        self.area = Area.of(self.stored.arrays)
        self.manager = BatchManager(self.settings.training_steps)

    @classmethod
    def survey(
        cls,
        setup: ModelSetup,
        settings: WeaverSettings,
        history: History,
        seconds: float,
        seed: int,
    ) -> StoredModel:
        """Find the history's area, interval and categories."""
        return fit_statistics(settings, history, seed)

    def build_net(self) -> torch.nn.Module:
        """Make the network."""
        self.weaver = WeaverNet(
            self.settings, self.stored.arrays, self.contexts.sizes, reading_width(self.stored)
        )
        return self.weaver

    def batches(self, dense: Dense, is_seen: Bools, rng: np.random.Generator) -> Iterator[Batch]:
        """Give hidden fixes for the guide, and a few whole windows for the batch manager."""
        settings = self.settings
        sparse = as_seen(dense.trips, is_seen)
        count = (
            len(sparse.lon) // settings.gaps_per_step
            if settings.guide
            else sparse.size // self.windows_per_rung
        )
        for rows in np.array_split(rng.permutation(sparse.size), np.clip(count, 1, sparse.size)):
            context = {name: values[rows] for name, values in dense.context.items()}
            yield self._batch(sparse.take(rows), dense.trips.take(rows), context, rng)

    def _batch(
        self, sparse: Trips, dense: Trips, context: Context, rng: np.random.Generator
    ) -> Batch:
        asked, _ = at_dense_times(sparse, dense)
        slots = self._slots(sparse, asked)
        length = self.window_slots
        true = dense.offsets, dense.time_us, self.area.metres(dense.lon, dense.lat)
        share = SCORED_PER_GAP / np.maximum(np.bincount(asked.fix) - 1, 1)
        hidden = np.flatnonzero(
            asked.is_inferred(sparse) & (rng.random(len(asked.fix)) < share[asked.fix])
        )
        middle = rng.integers(len(slots.fix), size=self.windows_per_rung)
        first, end = (
            slots.offsets[np.searchsorted(slots.offsets, middle, "right") - i] for i in (1, 0)
        )
        slot, is_padding = window_slots(
            np.maximum(np.minimum(middle - length // 2, end - length), first), end, length
        )
        scored, windowed = (
            self._moments(sparse, moments, rows) | {"true_xy": interpolate(*true, moments)[rows]}
            for moments, rows in ((asked, hidden), (slots, slot.ravel()))
        )
        batch = {
            f"moments.{name}": np.concatenate([windowed[name], scored[name]]) for name in scored
        }
        batch |= {
            f"gaps.{name}": values for name, values in self._gaps(sparse, context, rng).items()
        }
        return tensors(**batch, is_padding=is_padding)

    def loss(self, batch: Batch) -> torch.Tensor:
        """Score two steps of the windows that are on the ladder, and the guide."""
        gaps = _under("gaps.", batch)
        moments = _under("moments.", batch)
        is_padding = batch["is_padding"]
        net = self.weaver
        count = is_padding.numel()
        guess = net.guide(gaps, moments) if net.guide else None
        slots = {
            name: values[:count] for name, values in net.conditions(gaps, moments, guess).items()
        }
        slots["clean"] = (moments["true_xy"][:count] - slots["anchor"]) / slots["unit_m"]
        slot = torch.arange(count, device=self.device).view_as(is_padding)
        # bfloat16 would round an absolute position to ten metres, and on a CPU gains nothing here.
        with devices.in_bfloat16(self.device, enabled=self.is_on_card and self.settings.offsets):
            loss = self.manager.loss(net.denoiser, in_windows(slots, slot, is_padding))
        if guess is None:
            return loss
        scored = Guess(
            [m[count:] for m in guess.offsets_m], guess.log_radius_m[count:], guess.notes
        )
        hidden = {name: values[count:] for name, values in moments.items()}
        return DIFFUSION_WEIGHT * loss + guide_loss(scored, gaps, hidden, self.settings.error_power)

    def infer(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Publish where the sampler ends with no noise. In one step, that is its samples' mean."""
        (lon,), (lat,), radius_m = self._weave(trips, queries, context, [None])
        return Recovery(
            *straight_routes(Trips(queries.offsets, queries.time_us, lon, lat)), radius_m
        )

    def sample(
        self, trips: Trips, queries: Queries, context: Context, count: int, seed: int
    ) -> tuple[Floats, Floats]:
        """Give longitudes and latitudes by sample and query. Each trip's noise is its own."""
        seeds = [(seed << 20) + number for number in range(count)]
        with torch.inference_mode():
            lon, lat, _ = self._weave(trips, queries, context, seeds)
        return lon, lat

    def _weave(
        self, trips: Trips, queries: Queries, context: Context, seeds: Sequence[int | None]
    ) -> tuple[Floats, Floats, Floats]:
        routes, places, radius_m = Linear(self.setup).recover(trips, queries, context)
        lon, lat, *_ = positions(Map.of(None), routes, places)
        offsets_m = np.zeros((len(seeds), len(lon), 2))
        # Outside the history's area nothing was learned, and the straight line stands.
        is_known = self.area.holds(self.area.metres(trips.lon, trips.lat))
        is_woven = queries.is_inferred(trips) & (is_known & np.roll(is_known, -1))[queries.fix]
        woven = np.unique(ragged.row_of_each(queries.offsets)[is_woven])
        work = np.diff(self._slots(trips, queries).offsets).clip(min=self.window_slots)
        slots_at_a_time = GPU_SLOTS_AT_A_TIME if self.is_on_card else CPU_SLOTS_AT_A_TIME
        for some in cut_by_total(work[woven], slots_at_a_time):
            rows = woven[some]
            part, query = queries.take(trips, rows)
            own = {name: values[rows] for name, values in context.items()}
            found = self._weave_part(trips.take(rows), part, own, seeds)
            wanted = is_woven[query]
            radius_m[query[wanted]] = found[wanted, 0]
            offsets_m[:, query[wanted]] = (
                found[wanted, 1:].reshape(-1, len(seeds), 2).swapaxes(0, 1)
            )
        moved = np.array([geo.moved(lon, lat, each) for each in offsets_m])
        return moved[:, 0], moved[:, 1], radius_m

    def _weave_part(
        self, trips: Trips, queries: Queries, context: Context, seeds: Sequence[int | None]
    ) -> Floats:
        """Give each query's radius, then its offset east and north for each seed."""
        settings = self.settings
        net = self.weaver
        slots = self._slots(trips, queries)
        gaps = self.on_device(tensors(**self._gaps(trips, context, None)))
        moments = self.on_device(tensors(**self._moments(trips, slots, np.arange(len(slots.fix)))))
        known = net.conditions(gaps, moments, net.guide(gaps, moments) if net.guide else None)
        is_hidden = (moments["when"] > 0)[:, None]
        fix_radius_m = RADIUS90_PER_SIGMA * self.setup.tuning.gps_noise_m
        columns = [known["radius_m"].where(is_hidden, fix_radius_m)]
        # Between two fixes on one spot, the best estimate must not invent any distance.
        has_moved = (gaps["xy"][gaps["after"]] - gaps["xy"]).norm(dim=-1, keepdim=True) > STANDING_M
        for seed in seeds:
            draw = functools.partial(self._noise, trips, slots, seed)
            levels = schedule.ladder(settings.steps if seed is None else settings.sample_steps)
            weaver = Weaver(net.denoiser, known, slots.offsets, self.window_slots)
            trace = sampling.sample(weaver, levels, draw, is_ancestral=settings.sampler == "ddpm")
            offset_m = known["anchor"] - known["xy"] + known["unit_m"] * trace
            columns.append(
                offset_m * (is_hidden & (has_moved[moments["gap"]] | (seed is not None)))
            )
        return interpolate(
            slots.offsets, slots.time_us, torch.cat(columns, -1).cpu().numpy(), queries
        )

    def _noise(self, trips: Trips, slots: Queries, seed: int | None, step: int) -> torch.Tensor:
        if seed is None:
            return torch.zeros(len(slots.fix), 2, device=self.device)
        pairs = normal_pairs(trip_seeds(trips, seed), slots.offsets, step)
        return torch.from_numpy(pairs).to(self.device)

    def _slots(self, trips: Trips, queries: Queries) -> Queries:
        if self.settings.slots == "asked":
            return queries
        return evenly(trips, self.stored.info["slot_us"])

    def _moments(self, trips: Trips, moments: Queries, rows: Ints) -> dict[str, Any]:
        return describe_moments(trips, moments, rows, tells_spacing=self.settings.slots == "asked")

    def _gaps(
        self, trips: Trips, context: Context, rng: np.random.Generator | None
    ) -> dict[str, Any]:
        xy = self.area.metres(trips.lon, trips.lat)
        gaps = describe_gaps(trips, xy)
        gaps["motion"] = with_readings(gaps["motion"], reading_width(self.stored), trips, None)
        return gaps | {"context": self.contexts.of(trips, context, xy, rng)}
