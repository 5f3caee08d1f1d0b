"""The 1-D UNet, with attention in the middle and a state with its own GRU cell at each scale.

Features and states have the shape (windows, slots, channels).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trajlib_models.common.layers import mlp, sinusoids, zeroed
from trajlib_models.trajweaver.sequence_layers import Conv, Float32Conv, GroupNorm, Upsample
from trajlib_models.trajweaver.settings import WeaverSettings

type State = list[Tensor]  # One for each tap. Empty before the first step.
CONCATENATED_WIDTH = 32


def _make_activated(width: int, conv: nn.Module) -> nn.Sequential:
    return nn.Sequential(GroupNorm(width), nn.SiLU(), conv)


def _append_summary(features: Tensor, summary: Tensor) -> Tensor:
    return torch.cat([features, summary[:, None].expand(-1, features.shape[1], -1)], -1)


class Residual(nn.Module):
    """Two convolutions, gated by the noise level."""

    def __init__(self, inputs: int, outputs: int, settings: WeaverSettings) -> None:
        super().__init__()
        inner = settings.expansion * inputs
        summary = settings.level_width
        self.widen = _make_activated(inputs + summary, Conv(inputs + summary, inner))
        self.gate = mlp(summary, inner, inner).append(nn.Sigmoid())
        self.narrow = _make_activated(inner, zeroed(Conv(inner, outputs)))
        self.skip = nn.Identity() if inputs == outputs else Conv(inputs, outputs, 1)

    def forward(self, features: Tensor, summary: Tensor) -> Tensor:
        """Keep the number of slots."""
        input_norm, activation, widen = self.widen
        inner_norm, _, narrow = self.narrow
        inputs = activation(input_norm(_append_summary(features, summary)))
        # The norm adds the bias, which saves a pass over the block's widest tensor.
        inner = inner_norm(widen(inputs, with_bias=False), widen.bias, self.gate(summary))
        return self.skip(features) + narrow(activation(inner))


class Attention(nn.Module):
    """Lets every part of a window see every other."""

    def __init__(self, width: int, settings: WeaverSettings) -> None:
        super().__init__()
        self.heads, inputs = settings.heads, width + settings.level_width
        self.sizes = [settings.head_width, settings.head_width, width]
        self.project = _make_activated(inputs, Conv(inputs, self.heads * sum(self.sizes), 1))
        self.out = nn.Sequential(
            GroupNorm(self.heads * width), zeroed(Conv(self.heads * width, width))
        )

    def forward(self, features: Tensor, summary: Tensor) -> Tensor:
        """Keep the shape."""
        # The fused attention kernels need contiguous channels.
        projected = self.project(_append_summary(features, summary)).contiguous()
        by_head = projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(*by_head.split(self.sizes, -1))
        return features + self.out(attended.transpose(1, 2).flatten(2))


class Stage(nn.Module):
    """Blocks, then a change of scale."""

    def __init__(self, blocks: list[nn.Module], *closing: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.closing = nn.Sequential(*closing)

    def forward(self, features: Tensor, summary: Tensor) -> Tensor:
        """Give what is tapped."""
        for block in self.blocks:
            features = block(features, summary)
        return self.closing(features)


class StateCell(nn.Module):
    """Brings the last step's state into a tap, and makes the next with a convolutional GRU."""

    def __init__(self, width: int, settings: WeaverSettings) -> None:
        super().__init__()
        is_added = settings.state == "add"
        self.width = width if is_added else min(CONCATENATED_WIDTH, width)
        self.join = None if is_added else Conv(width + self.width, width, 1)
        self.from_features = Conv(width, 3 * self.width)
        self.gates = Conv(self.width, 2 * self.width)
        self.candidate = Conv(self.width, self.width)
        self.biases = nn.Linear(settings.level_width, 3 * self.width)

    def fuse(self, features: Tensor, state: Tensor) -> Tensor:
        """Add or concatenate the state."""
        return self.join(torch.cat([features, state], -1)) if self.join else features + state

    def forward(self, features: Tensor, state: Tensor, summary: Tensor) -> Tensor:
        """Give the next state."""
        # The three convolutions' biases are summed first, and added in one pass over the slots.
        state_biases = torch.cat([self.candidate.bias, self.gates.bias])  # type: ignore[list-item]
        biases = self.biases(summary) + self.from_features.bias + state_biases
        drive = self.from_features(features, with_bias=False) + biases[:, None].to(state.dtype)
        candidate_drive, gate_drive = drive.split([self.width, 2 * self.width], -1)
        update, reset = (gate_drive + self.gates(state, with_bias=False)).sigmoid().chunk(2, -1)
        candidate = (candidate_drive + self.candidate(reset * state, with_bias=False)).tanh()
        return state + update * (candidate - state)


class UNet(nn.Module):
    """Answers for one step, and hands a state on to the next."""

    def __init__(self, settings: WeaverSettings, inputs: int) -> None:
        super().__init__()
        widths = settings.widths
        self.depth = len(settings.widths) - 1
        self.code_width = 4 * settings.level_width
        self.summarise = mlp(2 * self.code_width, settings.level_width, settings.level_width)

        def blocks(first: int, width: int) -> list[nn.Module]:
            return [
                Residual(width if i else first, width, settings) for i in range(settings.blocks)
            ]

        stages = [Stage([], Float32Conv(inputs, widths[0]))]
        stages += [Stage(blocks(a, b), Conv(b, b, stride=2)) for a, b in pairwise(widths)]
        attention: list[nn.Module] = [
            Attention(widths[-1], settings) for _ in range(settings.attention_blocks)
        ]
        stages.append(Stage(attention, Conv(widths[-1], widths[-1])))
        stages += [
            Stage(blocks(2 * a, b), Upsample(), Conv(b, b)) for a, b in pairwise(widths[::-1])
        ]
        self.stages = nn.ModuleList(stages)
        self.head = zeroed(Conv(widths[0], 2))
        tapped = (*widths, *widths[::-1]) if settings.state != "none" else ()
        cells = [StateCell(width, settings) for width in tapped]
        self.cells = nn.ModuleList(cells)
        self.state_widths = [cell.width for cell in cells]

    def make_initial_state(self, inputs: Tensor) -> State:
        """Return the state before the first step, which is zero."""
        window_count, slot_count, _ = inputs.shape
        halvings = [*range(self.depth + 1), *range(self.depth, -1, -1)]
        return [
            self.head.weight.new_zeros(window_count, slot_count >> halvings[tap], width)
            for tap, width in enumerate(self.state_widths)
        ]

    def forward(
        self, inputs: Tensor, level: Tensor, length: Tensor, state: State, *, goes_on: bool
    ) -> tuple[Tensor, State]:
        """Take windows, slots, channels. The next state is made only if a step will follow."""
        codes = [sinusoids(values.float(), self.code_width) for values in (level / 10, length / 10)]
        dtype = self.head.weight.dtype  # The stem alone may have a wider one.
        summary = self.summarise(torch.cat(codes, -1).to(dtype))
        features = inputs
        state = state or self.make_initial_state(inputs)
        following = []
        taps: list[Tensor] = []
        for tap, stage in enumerate(self.stages):
            if tap > self.depth + 1:
                features = torch.cat([features, taps[2 * self.depth + 2 - tap]], -1)
            features = stage(features, summary)
            if features.itemsize > dtype.itemsize:
                features = features.to(dtype)
            if self.cells:
                cell: StateCell = self.cells[tap]  # type: ignore[assignment]
                held = state[tap].to(features.dtype)
                features = cell.fuse(features, held)
                following += [cell(features, held, summary)] if goes_on else []
            taps.append(features)
        return self.head(features).float(), following
