"""Small pieces that several networks use."""

import torch
from torch import Tensor, nn


def sinusoids(values: Tensor, width: int) -> Tensor:
    """Code numbers as the Transformer codes positions."""
    rates = 10_000.0 ** -(torch.arange(0, width, 2, device=values.device) / width)
    angles = values[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Make two layers with a ReLU between."""
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs)
    )


def zeroed[Layer: nn.Module](layer: Layer) -> Layer:
    """Start a layer at zero, so that it adds nothing until it has learned something."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
