"""The settings under `training.models.grftrajrec`."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from trajlib.config.section import Share
from trajlib_models.trainable import ModelSettings

CPU_WINDOWS_PER_STEP = 128
# On a GPU an update's time is that of launching its kernels, so more windows cost little.
GPU_WINDOWS_PER_STEP = 512


class GrfSettings(ModelSettings):
    """The defaults are the `cpu` preset. docs/grftrajrec.md explains each."""

    preset: Literal["cpu", "paper"] = "cpu"
    optimizer: Literal["muon", "adamw"] = "adamw"  # Muon gains nothing here.
    width: int = Field(64, ge=16, le=2048, multiple_of=16)
    heads: Literal[1, 2, 4, 8, 16] = 4
    attention_width: int = Field(32, ge=4, le=2048)
    graph_width: int = Field(32, ge=4, le=512)
    edge_width: int = Field(16, ge=4, le=512)
    least_passes: int = Field(10, ge=0)
    dropout: float = Field(0.0, ge=0, lt=1)
    embedding_dropout: float = Field(0.0, ge=0, lt=1)
    slot_s: float = Field(15, ge=1, le=600)
    window_slots: int = Field(40, ge=4, le=1000)
    windows_per_step: Annotated[int, Field(ge=1)] | Literal["auto"] = "auto"
    interval_scale: float = Field(100, gt=0)
    fraction_weight: float = Field(10, ge=0)
    teacher_forcing: Share = 0.0
    # Departures from the paper.
    corridor: bool = True
    corridor_edges: int = Field(16, ge=8, le=256)
    priors: bool = True
    choices: int = Field(8, ge=1, le=8)
    # The paper's parts. Beside the priors, they give too little for their time.
    interval_bias: bool = False
    feature_differences: bool = False
    graph: Literal["candignn", "gcn", "none"] = "none"
    time_and_space: bool = False

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"width": 512, "heads": 8, "attention_width": 512, "graph_width": 64}
        | {"edge_width": 128, "least_passes": 0, "dropout": 0.1, "embedding_dropout": 0.5}
        | {"window_slots": 50, "teacher_forcing": 0.5, "learning_rate": 1e-3}
        | {"corridor": False, "priors": False, "choices": 1}
        | {"interval_bias": True, "feature_differences": True}
        | {"graph": "candignn", "time_and_space": True}
    }

    @property
    def takes_rcp(self) -> bool:
        """Whether any part of the network reads the road candidate probabilities."""
        return self.feature_differences or self.graph == "candignn"

    def get_windows_per_step(self, *, is_on_gpu: bool) -> int:
        """Resolve `auto` for the device that trains."""
        if self.windows_per_step != "auto":
            return self.windows_per_step
        return GPU_WINDOWS_PER_STEP if is_on_gpu else CPU_WINDOWS_PER_STEP
