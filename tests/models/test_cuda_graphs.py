"""Graph capture and replay, against a fake graph that records operations on the CPU."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from trajlib_models.common import cuda_graphs
from trajlib_models.trajweaver.gpu_unet import GpuUNet
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.unet import UNet

SYNCHRONIZING_OPERATIONS = {"nonzero", "item", "_local_scalar_dense", "lift_fresh"}


class FakeCudaGraph(TorchDispatchMode):
    """Replays the captured operations into the same tensors, and refuses synchronization."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in SYNCHRONIZING_OPERATIONS
        outputs = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, outputs))
        return outputs

    def replay(self):
        for operation, args, kwargs, outputs in self.calls:
            results = operation(*args, **kwargs)
            for buffer, result in zip(*map(pytree.tree_leaves, (outputs, results)), strict=True):
                if buffer.data_ptr() != result.data_ptr():
                    buffer.copy_(result)

    def pool(self):
        return None


@pytest.fixture
def fake_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", mock.Mock())
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeCudaGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, *_, **__: graph)


def test_graphed_steps_give_the_unets_answers_for_interleaved_batches(fake_cuda):
    torch.manual_seed(0)
    unet = UNet(WeaverSettings(widths=(8, 16), state="add"), 3)
    for parameter in unet.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    batches = [
        (torch.randn(count, 32, 3), torch.randint(500, (count,)), torch.randint(32, (count,)))
        for count in (18, 17, 2)
    ]
    gpu_unet = GpuUNet(unet)
    answers = []
    with torch.inference_mode():
        for network in (gpu_unet, unet):
            states = [network(*batch, [], goes_on=True)[1] for batch in batches]
            steps = zip(batches, states, strict=True)
            answers.append([network(*batch, state, goes_on=False) for batch, state in steps])
    torch.testing.assert_close(*answers, atol=0.003, rtol=0)
    assert list(gpu_unet.graphed_step.captures) == [18, 2]


def test_the_least_recently_used_graph_is_dropped(fake_cuda, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPHS", 2)
    double = cuda_graphs.GraphedFunction(lambda values: [2 * values], torch.device("cpu"))
    for row_count in (1, 2, 1, 3):
        assert double(torch.ones(row_count))[0].tolist() == [2] * row_count
    assert list(double.captures) == [1, 3]


def test_a_graphs_rows_are_padded_by_at_most_an_eighth():
    row_counts = np.arange(1, 4097)
    padded = np.array([cuda_graphs.round_up_row_count(int(count)) for count in row_counts])
    assert (row_counts <= padded).all() and (padded <= 1.125 * row_counts).all()
    assert len(set(padded)) == 80
