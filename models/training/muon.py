"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal before it is applied.

torch's own does that in bfloat16, which is many times slower on a CPU that lacks it.
"""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ROUNDS = 5
ADAMW_RMS = 0.2  # Updates are given this size, so that one learning rate serves both optimizers.
# Outside these, a layer is a head, an input or a table of edges, which AdamW serves better.
NARROWEST = 16
WIDEST = 4096


def hidden_matrices(net: nn.Module) -> set[Tensor]:
    """Find the weights that Muon suits."""
    layers = (m for m in net.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.GRUCell))
    return {
        weights
        for layer in layers
        for weights in layer.parameters()
        if weights.ndim > 1 and all(NARROWEST <= n <= WIDEST for n in weights.flatten(1).shape)
    }


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all of a matrix's singular values near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        powers = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, powers, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """Takes groups that each have a `lr` and a `weight_decay`."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Update the weights that have a gradient."""
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None:
                    continue
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - MOMENTUM)
                update = orthogonalised(weights.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = group["lr"] * ADAMW_RMS * max(update.shape) ** 0.5
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(update.reshape_as(weights), alpha=size)
