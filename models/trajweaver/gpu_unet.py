"""The UNet as it runs for inference on a GPU: in float16, and as a CUDA graph for small batches."""

import copy
import functools

from torch import Tensor

from trajlib_models.common.cuda_graphs import GraphedFunction
from trajlib_models.trajweaver.sequence_layers import Conv, GroupNorm
from trajlib_models.trajweaver.unet import State, UNet

# A larger batch's kernels outlast their launches, so a graph would only hold memory.
MAX_GRAPHED_SLOTS = 131_072


def convert_to_float16(unet: UNet) -> UNet:
    """Return a copy for inference, whose stem and normalization statistics stay in float32.

    float16 would round an absolute position to a metre or two. The stem subtracts positions from
    each other first, and the rounding of its many channels averages out.
    """
    converted = copy.deepcopy(unet).requires_grad_(False)
    stem = set(converted.stages[0].modules())
    for layer in converted.modules():
        if isinstance(layer, GroupNorm):
            layer.is_folded = True
        elif layer not in stem:
            for parameter in layer.parameters(recurse=False):
                parameter.data = parameter.data.half()
        if isinstance(layer, Conv):
            layer.weight.data = layer.weight.data.mT.contiguous().mT  # Channels last.
    return converted


class GpuUNet:
    """Takes and returns what `UNet` does, with the weights that it had at construction."""

    def __init__(self, unet: UNet) -> None:
        self.unet = convert_to_float16(unet)
        step = functools.partial(_run_step, self.unet)
        self.graphed_step = GraphedFunction(step, unet.head.weight.device)

    def __call__(
        self, inputs: Tensor, level: Tensor, length: Tensor, state: State, *, goes_on: bool
    ) -> tuple[Tensor, State]:
        """Take one denoising step."""
        if inputs.shape[0] * inputs.shape[1] > MAX_GRAPHED_SLOTS:
            return self.unet(inputs, level, length, state, goes_on=goes_on)
        # The first and last steps take and return a state too, so that one graph serves all.
        state = state or self.unet.make_initial_state(inputs)
        answer, *next_state = self.graphed_step(inputs, level, length, *state)
        return answer, next_state if goes_on else []


def _run_step(
    unet: UNet, inputs: Tensor, level: Tensor, length: Tensor, *state: Tensor
) -> list[Tensor]:
    answer, next_state = unet(inputs, level, length, list(state), goes_on=True)
    return [answer, *next_state]
