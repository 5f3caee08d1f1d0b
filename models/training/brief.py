"""Trains a model for a set number of steps, with no store: for checks and comparisons."""

import dataclasses
from typing import Any

import torch

from trajlib.learning.prepared import History
from trajlib.learning.registry import model_class
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib_models.trainable import WEIGHTS, Trainable
from trajlib_models.training.loop import train_for_steps

AMPLE_S = 1e4  # So that fitting the statistics ends by its passes, and not by the clock.


def train_briefly(
    name: str,
    setup: ModelSetup,
    history: History,
    steps: int,
    statistics: StoredModel | None = None,
    /,
    **changes: Any,
) -> Trainable:
    """Train fresh weights with some settings changed, on another version's `statistics` or new."""
    kind: Any = model_class(name)
    torch.manual_seed(history.config.training.seed)
    settings = kind.Settings(**changes)
    statistics = statistics or kind.survey(setup, settings, history, AMPLE_S, 0)
    info = statistics.info | {
        "model": name,
        "needs_roads": kind.needs_roads,
        "settings": settings.model_dump(mode="json"),
        "radius_scales": None,
    }
    arrays = {key: v for key, v in statistics.arrays.items() if not key.startswith(WEIGHTS)}
    model = kind(dataclasses.replace(setup, stored=StoredModel(info, arrays)))
    train_for_steps(model, history, steps)
    return model
