"""What a model is given and what it answers. The job and the Python API both call this."""

import dataclasses
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from trajlib.config.kernel_settings import Tuning
from trajlib.core import ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Context, Trips
from trajlib.roads.network import Network


class Queries(NamedTuple):
    """The times at which positions are wanted. Within a trip they rise, and include every fix's."""

    offsets: Ints
    time_us: Ints
    fix: Ints  # The latest fix at or before each time.

    def is_inferred(self, trips: Trips) -> Bools:
        """Tell which times are not a fix's."""
        return self.time_us != trips.time_us[self.fix]

    def take(self, trips: Trips, rows: Ints) -> tuple[Queries, Ints]:
        """Select those of `trips.take(rows)`; also give where each was."""
        offsets, query = ragged.take_rows(self.offsets, rows)
        shift = ragged.offsets_of(np.diff(trips.offsets)[rows])[:-1] - trips.offsets[rows]
        fix = self.fix[query] + np.repeat(shift, np.diff(offsets))
        return Queries(offsets, self.time_us[query], fix), query


class Recovery(NamedTuple):
    """A route for each trip, and for each query a place on it.

    Positions, edges, speeds and traversals are all derived from these, so they cannot disagree.
    A model without a map passes its positions through `trajlib.routes.straight_routes`.
    """

    routes: Routes
    places: Places
    radius90_m: Floats  # NaN where unknown.


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """One version of a trained model: its JSON description and its arrays."""

    info: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = dataclasses.field(compare=False)

    def __hash__(self) -> int:
        return hash(self.info.get("sha256"))


@dataclasses.dataclass(frozen=True)
class ModelSetup:
    """What a model is built from, once in each worker."""

    network: Network | None
    tuning: Tuning = dataclasses.field(default_factory=Tuning)
    timezone: str = "UTC"
    device: str = "cpu"  # As torch names it.
    stored: StoredModel | None = None
    device_share: float = 1.0  # Of the card's memory.


@runtime_checkable
class Sampler(Protocol):
    """A model that can also draw whole trips from what it thinks likely."""

    def sample(
        self, trips: Trips, queries: Queries, context: Context, count: int, seed: int
    ) -> tuple[Floats, Floats]:
        """Give longitudes and latitudes, by sample and then by query."""


class Model(Protocol):
    """A way of recovering trips. Register a class under the `trajlib.models` entry point."""

    needs_roads: bool
    is_trained: bool

    def __init__(self, setup: ModelSetup) -> None: ...

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Answer a batch. A trip's answer must not depend on the others in it."""
