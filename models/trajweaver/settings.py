"""The settings under `training.models.trajweaver`."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from trajlib_models.trainable import ModelSettings
from trajlib_models.trajweaver.schedule import LEVELS

WINDOW_MULTIPLE = 32
PAPER_WINDOW_SLOTS = 512
PAPER_SLOTS_PER_RUNG = 2 * PAPER_WINDOW_SLOTS

type Width = Annotated[int, Field(ge=8, le=2048, multiple_of=8)]
type WindowSlots = Annotated[int, Field(ge=32, le=4096, multiple_of=WINDOW_MULTIPLE)]


class WeaverSettings(ModelSettings):
    """The defaults are the `cpu` preset. docs/trajweaver.md explains each."""

    preset: Literal["cpu", "paper"] = "cpu"
    weight_decay: float = 0.05
    contexts: tuple[str, ...] = ("vehicle", "weekday", "hour", "zone")
    slots: Literal["even", "asked"] = "even"
    # The UNet and its state.
    widths: tuple[Width, ...] = Field((24, 32, 48), min_length=2, max_length=6)
    blocks: int = Field(1, ge=1, le=8)
    expansion: int = Field(1, ge=1, le=8)
    level_width: Width = 16
    attention_blocks: int = Field(1, ge=0, le=8)
    heads: int = Field(2, ge=1, le=32)
    head_width: int = Field(16, ge=4, le=512)
    state: Literal["add", "concatenate", "none"] = "none"
    window_slots: WindowSlots | Literal["auto"] = 64
    # Training and sampling.
    training_steps: int = Field(11, ge=2, le=LEVELS)
    windows_per_rung: Annotated[int, Field(ge=1)] | Literal["auto"] = 2
    steps: int = Field(1, ge=1, le=LEVELS)
    sample_steps: int = Field(11, ge=1, le=LEVELS)
    sampler: Literal["ddim", "ddpm"] = "ddim"
    # Departures from the paper.
    offsets: bool = True
    places: bool = True
    cells_m: tuple[Annotated[float, Field(ge=5)], ...] = Field((30, 90, 270, 810), min_length=1)
    guide: bool = True
    guide_width: Width = 192
    gaps_per_step: int = Field(2000, ge=1)
    error_power: float = Field(1.25, ge=1, le=2)

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"widths": (128, 128, 128, 256), "blocks": 4, "expansion": 4, "level_width": 64}
        | {"attention_blocks": 2, "heads": 8, "head_width": 128}
        | {"window_slots": "auto", "windows_per_rung": "auto"}
        | {"training_steps": 26, "steps": 21, "sample_steps": 21, "slots": "asked", "state": "add"}
        | {"optimizer": "adamw", "learning_rate": 1e-4, "weight_decay": 0.01}
        | {"offsets": False, "places": False, "guide": False}
    }

    def get_window_slots(self, trip_slots: int | None) -> int:
        """Resolve `auto` to the shortest window that holds `trip_slots`, up to the paper's.

        It is one length for all of a model's trips, since the norms and attention see the padding.
        """
        if self.window_slots != "auto":
            return self.window_slots
        slot_count = min(trip_slots or PAPER_WINDOW_SLOTS, PAPER_WINDOW_SLOTS)
        return math.ceil(slot_count / WINDOW_MULTIPLE) * WINDOW_MULTIPLE

    def get_windows_per_rung(self, window_slots: int) -> int:
        """Resolve `auto` so that an update has as many slots as the paper's."""
        if self.windows_per_rung != "auto":
            return self.windows_per_rung
        return max(PAPER_SLOTS_PER_RUNG // window_slots, 1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.guide and not self.offsets:
            raise ValueError("guide needs offsets")
        if len(set(self.contexts)) < len(self.contexts):
            raise ValueError("contexts names something twice")
        return self
