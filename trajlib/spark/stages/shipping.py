"""Gets the model and its roads to the workers, each of which loads them once."""

import dataclasses
import functools
import secrets
from contextlib import ExitStack

from pyspark import Broadcast
from pyspark.sql import SparkSession

from trajlib.learning.registry import Choice
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.recoverer import Recoverer
from trajlib.spark.session.gpus import Placement
lazy from trajlib_models.common.devices import open_device


@dataclasses.dataclass(frozen=True)
class BroadcastModel:
    """A model and its network, as a UDF holds them."""

    is_trained: bool
    key: str
    placement: Placement
    broadcast: Broadcast[tuple[Choice, ModelSetup]] = dataclasses.field(compare=False)

    @classmethod
    def of(
        cls, spark: SparkSession, choice: Choice, setup: ModelSetup, placement: Placement
    ) -> BroadcastModel:
        """Broadcast a model."""
        broadcast = spark.sparkContext.broadcast((choice, setup))
        return cls(choice.is_trained, secrets.token_hex(8), placement, broadcast)

    def until(self, cleanup: ExitStack) -> BroadcastModel:
        """Free the executors' copies when `cleanup` closes."""
        cleanup.callback(self.broadcast.unpersist)
        return self

    @property
    def setup(self) -> ModelSetup:
        """The network and settings, for a task that runs no model."""
        return self.broadcast.value[1]

    def load(self) -> Recoverer:
        """Build the model in this worker, on the task's GPU if it is trained and has one."""
        loaded = _by_device(self)
        device = self.placement.device()
        if device not in loaded:
            choice, setup = self.broadcast.value
            opened = str(open_device(device)) if device in ("auto", "gpu") else device
            setup = dataclasses.replace(setup, device=opened, device_share=self.placement.share)
            loaded[device] = Recoverer(choice.build(setup), setup)
        return loaded[device]


@functools.lru_cache(maxsize=1)
def _by_device(model: BroadcastModel) -> dict[str, Recoverer]:
    """Hold one broadcast's models. A worker's tasks may be given different cards."""
    return {}
