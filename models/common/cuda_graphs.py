"""Replays a function's kernels as a CUDA graph, which removes the cost of launching each."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

type RowwiseFunction = Callable[..., Sequence[Tensor]]

MAX_GRAPHS = 8
SIGNIFICANT_BITS = 4  # Of a graph's row count, so that padding adds at most an eighth.


def round_up_row_count(row_count: int) -> int:
    """Round up to `SIGNIFICANT_BITS` binary digits, so that similar batches share a graph."""
    granularity = 1 << max(row_count.bit_length() - SIGNIFICANT_BITS, 0)
    return -(-row_count // granularity) * granularity


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class GraphedFunction:
    """Wraps a function of CUDA tensors whose rows are independent, for inference.

    The function must not synchronize with the host. Its arguments may differ from call to call only
    in their values and their common number of rows.
    """

    def __init__(self, function: RowwiseFunction, device: torch.device) -> None:
        self.function = function
        self.stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self.captures: dict[int, _Capture] = {}  # By row count, least recently used first.
        self.lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        """Return the function's outputs, capturing a graph first if none fits."""
        row_count = len(inputs[0])
        with self.lock, torch.cuda.device(self.stream.device):
            capture = self._get_capture(round_up_row_count(row_count), inputs)
            for buffer, values in zip(capture.inputs, inputs, strict=True):
                buffer[:row_count].copy_(values)
            capture.graph.replay()
            return [buffer[:row_count].clone() for buffer in capture.outputs]

    def _get_capture(self, row_count: int, inputs: Sequence[Tensor]) -> _Capture:
        capture = self.captures.pop(row_count, None) or self._capture(row_count, inputs)
        self.captures[row_count] = capture
        if len(self.captures) > MAX_GRAPHS:
            del self.captures[next(iter(self.captures))]
        return capture

    def _capture(self, row_count: int, inputs: Sequence[Tensor]) -> _Capture:
        buffers = [values.new_zeros(row_count, *values.shape[1:]) for values in inputs]
        self.function(*buffers)  # cuDNN and cuBLAS initialize on first use, which capture forbids.
        # Graphs can share their working memory, since outputs are copied before the next replay.
        pool = next((capture.graph.pool() for capture in self.captures.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, self.stream, capture_error_mode="thread_local"):
            outputs = self.function(*buffers)
        return _Capture(graph, buffers, outputs)
