"""Convolution and normalization over tensors of shape (windows, slots, channels).

Tensor cores need channels last. torch has that layout only for images, so `nn.Conv1d` transposes
its input and output at every call. These layers keep the parameters of torch's own.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _to_image(features: Tensor) -> Tensor:
    return features[:, None].permute(0, 3, 1, 2)


def _from_image(image: Tensor) -> Tensor:
    return image.squeeze(2).mT


class Conv(nn.Conv1d):
    """A convolution that keeps the number of slots, divided by `stride`."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel_size, stride, kernel_size // 2)

    def forward(self, features: Tensor, *, with_bias: bool = True) -> Tensor:
        """Convolve along the slots."""
        bias = self.bias if with_bias else None
        stride = (1, self.stride[0])
        padding = (0, self.kernel_size[0] // 2)
        kernel = self.weight[:, :, None]
        return _from_image(F.conv2d(_to_image(features), kernel, bias, stride, padding))


class Float32Conv(nn.Conv1d):
    """A convolution of width 3 as a matrix product, since cuDNN rounds float32 inputs to TF32."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        """Convolve along the slots."""
        patches = F.pad(features, (0, 0, 1, 1)).unfold(1, 3, 1)
        return F.linear(patches.flatten(2), self.weight.flatten(1), self.bias)


class Upsample(nn.Module):
    """Repeats each slot twice."""

    def forward(self, features: Tensor) -> Tensor:
        """Double the number of slots."""
        return torch.cat([features, features], -1).view(len(features), -1, features.shape[-1])


class GroupNorm(nn.GroupNorm):
    """Group normalization, optionally of `(features + offset) * gate`."""

    signs: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(math.gcd(width, 32 if width >= 128 else 4), width)
        self.is_folded = False  # Set for inference on a GPU, where memory traffic sets the time.
        self.register_buffer("signs", torch.tensor([-1.0, 1.0]), persistent=False)

    def forward(
        self, features: Tensor, offset: Tensor | None = None, gate: Tensor | None = None
    ) -> Tensor:
        """Take an `offset` by channel, and a `gate` by window and channel."""
        if self.is_folded:
            return self._normalize_folded(features, offset, gate)
        if offset is not None:
            features = features + offset.to(features.dtype)
        if gate is not None:
            features = features * gate[:, None]
        return _from_image(super().forward(_to_image(features)))

    def _normalize_folded(
        self, features: Tensor, offset: Tensor | None, gate: Tensor | None
    ) -> Tensor:
        """Fold the offset, the gate and the norm into one affine map of each window's channel.

        `features` is then read twice and never transposed. All else is done on its moments.
        """
        deviation, mean = torch.std_mean(features, 1, correction=0)
        # Two points with a channel's mean and variance stand for all its slots.
        points = torch.addcmul(mean[..., None], deviation[..., None], self.signs)
        groups = (self.num_groups, -1)
        if offset is not None:
            points = points + offset[:, None]
        if gate is not None:
            points = points * gate[..., None]
        variance, center = torch.var_mean(
            points.reshape(len(points), *groups), -1, correction=0, keepdim=True
        )
        gain = (variance + self.eps).rsqrt() * self.weight.view(groups)
        shift = torch.addcmul(self.bias.view(groups), center, gain, value=-1).flatten(1)
        scale = gain.flatten(1) if gate is None else gain.flatten(1) * gate
        if offset is not None:
            shift = torch.addcmul(shift, scale, offset)
        return torch.addcmul(shift.to(features)[:, None], features, scale.to(features)[:, None])
