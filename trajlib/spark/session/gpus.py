"""Asks Spark for GPUs for the model stage alone, and finds the one that a task was given."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyspark import TaskContext
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import SparkSession

from trajlib.core.errors import ConfigError
from trajlib.spark.session.start import is_local
lazy from trajlib.learning.registry import Choice

PER_EXECUTOR = "spark.executor.resource.gpu.amount"
PER_TASK = "spark.task.resource.gpu.amount"
DYNAMIC = "spark.dynamicAllocation.enabled"
# Masters that schedule a stage by its own profile.
PROFILED_MASTERS = ("spark://", "yarn", "k8s://")


class Placement(NamedTuple):
    """Where a stage's model runs."""

    fallback: str | None = "cpu"  # For a task that Spark gives no GPU; None to use none it gives.
    share: float = 1.0  # Of a card, for each task.
    needs_profile: bool = False

    def device(self) -> str:
        """Name the device, from inside a task."""
        task = TaskContext.get()
        gpus = task.resources().get("gpu") if task and self.fallback else None
        if not (gpus and gpus.addresses):
            return self.fallback or "cpu"
        # Spark numbers cards as nvidia-smi does, and torch counts only those that are visible.
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        card = gpus.addresses[0]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return f"cuda:{visible.index(card) if card in visible else card}"

    def profile(self, spark: SparkSession) -> ResourceProfile | None:
        """Have the stage's tasks take their share of a card, so that the other stages need none."""
        if not self.needs_profile:
            return None
        cpus = int(spark.sparkContext.getConf().get("spark.task.cpus") or 1)
        requests = TaskResourceRequests().cpus(cpus).resource("gpu", self.share)
        return ResourceProfileBuilder().require(requests).build


def _is_dynamic(setting: Callable[[str], object]) -> bool:
    return str(setting(DYNAMIC)).lower() == "true"


def task_share(given: Mapping[str, object], tasks_per_gpu: int) -> dict[str, str]:
    """Give every task its share of a card where the model's stage cannot ask for one alone.

    With dynamic allocation, Spark takes a stage's own profile as an order for other executors.
    """
    has_cards = float(str(given.get(PER_EXECUTOR, 0))) > 0
    is_needed = has_cards and _is_dynamic(given.get) and PER_TASK not in given
    return {PER_TASK: str(1 / tasks_per_gpu)} if is_needed else {}


def place(spark: SparkSession, device: str, tasks_per_gpu: int, choice: Choice) -> Placement:
    """Decide from the config's `device`, and from what the cluster was asked for."""
    context = spark.sparkContext
    settings = spark.sparkContext.getConf()
    if not choice.is_trained or device == "cpu":
        return Placement(None)
    if is_local(spark):  # Local mode has no resources, so all its tasks share the first card.
        return Placement(device, 1 / context.defaultParallelism)
    if per_task := float(settings.get(PER_TASK) or 0):
        return Placement("cuda:0", min(per_task, 1.0))
    if float(settings.get(PER_EXECUTOR) or 0) and str(context.master).startswith(PROFILED_MASTERS):
        return Placement("cuda:0", 1 / tasks_per_gpu, needs_profile=not _is_dynamic(settings.get))
    if device == "gpu":
        raise ConfigError(
            f"`device` is gpu, but Spark has none. Submit with --conf {PER_EXECUTOR}=1."
        )
    return Placement()
