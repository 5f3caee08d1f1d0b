"""Updates a model's weights, each by the optimizer that suits it."""

import math
from collections import defaultdict
from typing import Any

import torch

from trajlib_models.common import devices
from trajlib_models.trainable import Batch, Trainable
from trajlib_models.training.muon import Muon, hidden_matrices

WARM_UP_SHARE = 0.03


def learning_rate_share(done: float) -> float:
    """Warm up, then fall along a cosine that reaches zero when the time is up."""
    return min(done / WARM_UP_SHARE + 0.01, 0.5 + 0.5 * math.cos(math.pi * done))


class Updater:
    """A model with its optimizers."""

    def __init__(self, model: Trainable) -> None:
        self.model = model
        self.settings = model.stored.info["settings"]
        everything = set(model.net.parameters())
        is_mixed = self.settings["optimizer"] == "muon"
        matrices = hidden_matrices(model.net) if is_mixed else set()
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(self._groups(everything - matrices), fused=True)
        ]
        if matrices:
            self.optimizers.append(Muon(self._groups(matrices), {}))

    def _groups(self, chosen: set[Any]) -> list[dict[str, Any]]:
        weights = [each for each in self.model.net.parameters() if each in chosen]
        matrices = [each for each in weights if each.ndim > 1]
        biases_and_norms = [each for each in weights if each.ndim <= 1]
        return [
            {"params": matrices, "weight_decay": self.settings["weight_decay"]},
            {"params": biases_and_norms, "weight_decay": 0.0},
        ]

    def step(self, batch: Batch, done: float) -> torch.Tensor:
        """Update the weights once, when the share `done` of training has passed; give the loss."""
        model = self.model
        model.net.train()
        is_worthwhile = model.is_on_card or model.gains_from_cpu_bfloat16
        with devices.in_bfloat16(model.device, enabled=is_worthwhile):
            loss = model.loss(model.on_device(batch))
        model.net.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        # One batch that overflows must not cost the whole run.
        if torch.nn.utils.clip_grad_norm_(model.net.parameters(), 1.0).isfinite():
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = self.settings["learning_rate"] * learning_rate_share(done)
                optimizer.step()
        model.net.eval()
        return loss.detach()

    def moments(self) -> Batch:
        """Give the optimizers' state for a checkpoint, by the names of the weights."""
        return {
            f"{name}.{kind}": value
            for name, weights in self.model.net.named_parameters()
            for optimizer in self.optimizers
            for kind, value in optimizer.state.get(weights, {}).items()
        }

    def restore(self, moments: Batch) -> None:
        """Undo `moments`. Weights that it does not name start with none."""
        by_name: dict[str, Batch] = defaultdict(dict)
        for key, value in moments.items():
            name, _, kind = key.rpartition(".")
            by_name[name][kind] = value.to(self.model.device)
        names = {weights: name for name, weights in self.model.net.named_parameters()}
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                optimizer.state.update({each: by_name[names[each]] for each in group["params"]})
