"""What the training loop needs of a model, and what all trained models do alike."""

import abc
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import model_validator

from trajlib.config.section import Section
from trajlib.core.arrays import Bools, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Context, Trips
from trajlib.learning.history_tables import Dense, Thinned
from trajlib.learning.prepared import History
from trajlib.recovery.baselines import Linear
from trajlib.recovery.batches import joined
from trajlib.recovery.interface import ModelSetup, Queries, Recovery, StoredModel
from trajlib.recovery.queries import most_points
from trajlib_models.common import calibration, devices

type Batch = dict[str, torch.Tensor]
WEIGHTS = "net."
USUAL_SLOT_US = 15 * US_PER_S
# How often training hides a vehicle or other category, so that one never seen works too.
UNKNOWN_SHARE = 0.2


def tensors(**arrays: Any) -> Batch:
    """Make a batch from arrays."""
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def usual_slots(trips: Trips) -> Ints:
    """Estimate each trip's work, for a model whose own slots may be finer than what is asked."""
    return most_points(trips, USUAL_SLOT_US) // 2


def radius_loss(error_m: torch.Tensor, log_radius_m: torch.Tensor) -> torch.Tensor:
    """Give the pinball loss whose least is at the errors' 90th percentile."""
    excess = error_m.detach().log() - log_radius_m
    return torch.maximum(calibration.COVERAGE * excess, (calibration.COVERAGE - 1) * excess)


class ModelSettings(Section):
    """The settings under `training.models.<name>` that every model has."""

    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: float = 4e-3
    weight_decay: float = 0.01
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, values: Any) -> Any:
        """Let a preset stand in for the defaults, and so give way to any setting beside it."""
        preset = values.get("preset") if isinstance(values, dict) else None
        return cls.presets.get(preset, {}) | values if isinstance(preset, str) else values


class Trainable(abc.ABC):
    """A model with a torch network. It is always built from a stored form, in training too."""

    is_trained = True
    needs_roads = True
    takes_rcp = False
    gains_from_cpu_bfloat16 = False  # Only wide matrix products pay for the conversions.
    Settings: ClassVar[type[ModelSettings]] = ModelSettings

    def __init__(self, setup: ModelSetup) -> None:
        assert setup.stored is not None
        self.setup = setup
        self.stored = setup.stored
        self.device = devices.open_device(setup.device)
        self.is_on_card = devices.is_card(self.device)
        self.points_at_a_time = devices.points_at_a_time(self.device, setup.device_share)
        self.radius_scales = self.stored.info.get("radius_scales")
        self.net = self.build_net().eval()
        arrays = self.stored.arrays
        if names := [name for name in arrays if name.startswith(WEIGHTS)]:
            self.net.load_state_dict(
                {n.removeprefix(WEIGHTS): torch.tensor(arrays[n]) for n in names}
            )
        self.net.to(self.device)

    @classmethod
    @abc.abstractmethod
    def survey(
        cls, setup: ModelSetup, settings: Any, history: History, seconds: float, seed: int
    ) -> StoredModel:
        """Learn what needs no gradients, within a share of the budget of `seconds`."""

    @abc.abstractmethod
    def build_net(self) -> torch.nn.Module:
        """Make the network, with fresh weights."""

    @abc.abstractmethod
    def batches(self, dense: Dense, is_seen: Bools, rng: np.random.Generator) -> Iterator[Batch]:
        """Make training batches, whose inputs may depend on the seen fixes alone."""

    @abc.abstractmethod
    def loss(self, batch: Batch) -> torch.Tensor:
        """Score a batch."""

    @abc.abstractmethod
    def infer(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Answer as `recover` does, with radii that are not calibrated yet."""

    def lessons(self, thinned: Thinned, rng: np.random.Generator) -> Iterator[Batch]:
        """Make training batches. A model that `takes_rcp` can find the prepared one here."""
        return self.batches(thinned.dense, thinned.is_seen, rng)

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Answer a batch."""
        if trips.size == 0:
            return Linear(self.setup).recover(trips, queries, context)
        recovery = self._in_batches(trips, queries, context)
        if self.radius_scales is None:
            return recovery
        scale = calibration.scale_at(self.radius_scales, calibration.wait_s(trips, queries))
        return recovery._replace(radius90_m=recovery.radius90_m * scale)

    def _in_batches(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Bound the memory by the points in a batch, and halve that for good if it runs out."""
        points = np.maximum(np.diff(queries.offsets), usual_slots(trips))
        parts: list[Recovery] = []
        done = 0
        while done < trips.size:
            fitting = np.searchsorted(
                np.cumsum(points[done : done + self.points_at_a_time]),
                self.points_at_a_time,
                "right",
            )
            rows = np.arange(done, done + max(int(fitting), 1))
            own = {name: values[rows] for name, values in context.items()}
            try:
                with torch.inference_mode():
                    parts.append(self.infer(trips.take(rows), queries.take(trips, rows)[0], own))
                done += len(rows)
            except torch.OutOfMemoryError, MemoryError:
                if len(rows) == 1:
                    raise
                self.points_at_a_time = int(points[rows].sum() // 2)
        return joined(parts)

    def replicate(self) -> Self:
        """Return a model for another thread, with its own router and this one's live weights."""
        replica = type(self)(self.setup)
        replica.net.load_state_dict(self.net.state_dict(), assign=True)
        return replica

    def on_device(self, batch: Batch) -> Batch:
        """Move a batch to where the network is, without waiting for the GPU's queued work."""
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}

    def as_stored(self) -> StoredModel:
        """Give the stored form, with the weights as they are now."""
        weights: dict[str, NDArray[Any]] = {
            WEIGHTS + name: tensor.cpu().numpy().copy()
            for name, tensor in self.net.state_dict().items()
        }
        info = self.stored.info | {"radius_scales": self.radius_scales}
        return StoredModel(info, self.stored.arrays | weights)
