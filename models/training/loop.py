"""The one training loop: a budget of time, validation, and checkpoints to resume from."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from trajlib.core.arrays import Floats
from trajlib.learning.prepared import History
from trajlib.recovery.interface import StoredModel
from trajlib_models.trainable import Batch, Trainable
from trajlib_models.training.batch_stream import prefetch_batches, stream_batches
from trajlib_models.training.optimizers import Updater
from trajlib_models.training.progress import Progress

log = logging.getLogger(__name__)

CHECKS = 10
OPTIMIZER = "optimizer."
BEST = "best."
# Validation is noisy, so an earlier check must win clearly for its weights to be the ones kept.
CLEAR_WIN = 0.99


def train_net(
    model: Trainable,
    history: History,
    score: Callable[[Trainable], dict[str, float]],
    progress: Progress,
    budget_s: float,
    save_checkpoint: Callable[[StoredModel], None],
) -> None:
    """Train until `progress.spent_s` reaches the budget, and keep the best weights seen."""
    net = model.net
    updater = Updater(model)
    updater.restore(_take(OPTIMIZER, model.stored.arrays))
    best = _take(BEST, model.stored.arrays)
    began = time.monotonic() - progress.spent_s
    span_s = max(budget_s - progress.net_starts_s, 1e-9)
    losses = []
    bar_format = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(
        total=budget_s,
        initial=min(progress.spent_s, budget_s),
        desc="training",
        bar_format=bar_format,
        disable=None,
    ) as bar:
        for batch in prefetch_batches(model, history, progress):
            done = min((progress.spent_s - progress.net_starts_s) / span_s, 1.0)
            losses.append(updater.step(batch, done))
            progress.steps += 1
            progress.spent_s = time.monotonic() - began
            bar.update(min(progress.spent_s, budget_s) - bar.n)
            is_over = progress.spent_s >= budget_s
            if is_over or done * CHECKS >= len(progress.curve) + 1:
                point = {
                    "seconds": round(progress.spent_s),
                    "loss": round(torch.stack(losses).nanmean().item(), 4),
                }
                progress.curve.append(point | score(model))
                losses.clear()
                bar.set_postfix(vs_linear=progress.curve[-1]["mean_vs_linear"])
                if bar.disable:
                    log.info(
                        "%(seconds)d s: loss %(loss).4f, %(mean_vs_linear).3f of linear's error",
                        progress.curve[-1],
                    )
                errors_m = np.nan_to_num([check["mean_m"] for check in progress.curve], nan=np.inf)
                if is_over:
                    progress.kept_check = _check_to_keep(errors_m)
                    if progress.kept_check < len(errors_m) - 1:
                        net.load_state_dict(best)
                        net.eval()  # Drops what was cached for inference from the last weights.
                    return
                if errors_m[-1] == min(errors_m):
                    best = {name: value.clone() for name, value in net.state_dict().items()}
                save_checkpoint(_checkpoint(updater, progress, best))


def _check_to_keep(errors_m: Floats) -> int:
    """Give the last check, unless an earlier one wins clearly: then the latest of the best."""
    if errors_m.min() < CLEAR_WIN * errors_m[-1]:
        return int(np.flatnonzero(errors_m == errors_m.min())[-1])
    return len(errors_m) - 1


def train_for_steps(model: Trainable, history: History, steps: int) -> None:
    """Train by the count and not by the clock, so that runs are alike."""
    updater = Updater(model)
    stream = prefetch_batches if model.is_on_card else stream_batches
    batches = stream(model, history, Progress())
    for step, batch in enumerate(itertools.islice(batches, steps)):
        updater.step(batch, step / steps)


def _checkpoint(updater: Updater, progress: Progress, best: Batch) -> StoredModel:
    stored = updater.model.as_stored()
    extras = {BEST + name: value for name, value in best.items()}
    extras |= {OPTIMIZER + name: value for name, value in updater.moments().items()}
    arrays = stored.arrays | {name: value.cpu().numpy() for name, value in extras.items()}
    return StoredModel(stored.info | {"progress": dataclasses.asdict(progress)}, arrays)


def _take(prefix: str, arrays: dict[str, Any]) -> Batch:
    """Take what only a checkpoint has out of the model's arrays."""
    keys = [key for key in arrays if key.startswith(prefix)]
    return {key.removeprefix(prefix): torch.tensor(arrays.pop(key)) for key in keys}
