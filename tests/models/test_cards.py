"""What can be shown of a GPU without one. `make gpu-check` shows the rest."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models.pretend_card import pretend_card
from trajlib import ConfigError, TrajlibError
from trajlib.learning.comparison import Case
from trajlib.learning.registry import Choice, choose_model
from trajlib.recovery.queries import on_grid
from trajlib.recovery.rows import Map, positions
from trajlib.simulate.receiver import observe
from trajlib_models.common.devices import open_device
from trajlib_models.training import batch_stream
from trajlib_models.training.progress import Progress

SMALL_WEAVER = {"widths": [8, 8], "blocks": 1, "window_slots": 32, "head_width": 4, "steps": 3}
SMALL_GRF = {"width": 16, "attention_width": 8, "graph_width": 32, "least_passes": 2}
FORMS = [
    ("routetiming", {}),
    ("grftrajrec", SMALL_GRF),
    ("grftrajrec", {"preset": "paper"} | SMALL_GRF),
    ("trajweaver", {"guide_width": 16}),
    ("trajweaver", {"preset": "paper", "sampler": "ddpm"} | SMALL_WEAVER),
]


def test_the_pretend_card_refuses_what_a_real_one_does():
    with pretend_card() as card:
        there = torch.tensor([1.0, 2.0], device=card)
        assert (there[torch.tensor([1])] * torch.tensor(3.0)).tolist() == [6.0]
        for mistake in (
            lambda: there + torch.ones(2),
            lambda: torch.ones(2)[there.long()],
            there.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize(("name", "changes"), FORMS)
def test_a_model_learns_and_answers_with_no_tensor_left_on_the_cpu(name, changes, past, trained):
    fitted = "trajweaver" if name == "trajweaver" else "grftrajrec"
    statistics = choose_model(fitted, trained.location, has_roads=True).stored
    on_cpu = past.train(name, 0, statistics, **changes)
    dense = past.days[-1].take(np.arange(4))
    sparse = Case("uniform", 8).of(dense.trips)
    asked = sparse, on_grid(sparse, 15_000_000), dense.context
    is_seen = np.isin(dense.trips.time_us, sparse.time_us)
    stored = on_cpu.as_stored()
    with pretend_card() as card:
        model = Choice(name, stored).build(dataclasses.replace(past.setup, device=card))
        found = model.recover(*asked)
        model.net.train()
        batches = model.batches(dense, is_seen, np.random.default_rng(0))
        for batch in itertools.islice(itertools.cycle(batches), 5):
            loss = model.loss(model.on_device(batch))
            loss.backward()
            assert str(loss.device) == card
            assert loss.isfinite()
    roads = Map.of(past.network)
    wanted = on_cpu.recover(*asked)
    np.testing.assert_allclose(
        *(positions(roads, *x[:2])[:2] for x in (found, wanted)), atol=1e-5, rtol=0
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="Here the kernel would run.")
def test_a_card_that_torch_counts_and_cannot_use_is_not_chosen(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert open_device("auto").type == "cpu"
    assert "cuda:0 is passed over" in caplog.text
    for name in ("gpu", "cuda:0"):
        with pytest.raises(TrajlibError, match="torch cannot run on it"):
            open_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="Here the GPU would be used.")
def test_the_device_of_recover_applies_to_trained_models(recover, truth):
    fixes = observe(truth, every_s=120)[:20]
    expected = recover(fixes, "trajweaver").points
    assert recover(fixes, "trajweaver", device="auto").points.equals(expected)
    assert not recover(fixes, "linear", device="gpu").points.empty
    with pytest.raises(TrajlibError, match="was given the GPU"):
        recover(fixes, "trajweaver", device="gpu")
    with pytest.raises(ConfigError, match="`device` must be one of auto, cpu, gpu"):
        recover(fixes, "trajweaver", device="tpu")


class SynchronizationCounter(TorchDispatchMode):
    """Counts the operations that on a GPU wait for its queued work."""

    OPERATIONS = frozenset({"nonzero", "_local_scalar_dense", "lift_fresh"})
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += operation.overloadpacket.__name__ in self.OPERATIONS
        return operation(*args, **kwargs or {})


def test_the_paper_decoder_does_not_synchronize_at_each_slot(past, trained):
    statistics = choose_model("grftrajrec", trained.location, has_roads=True).stored
    model = past.train("grftrajrec", 0, statistics, preset="paper", **SMALL_GRF)
    dense = past.days[-1].take(np.arange(4))
    is_seen = np.isin(dense.trips.time_us, Case("uniform", 8).of(dense.trips).time_us)
    batch = next(model.batches(dense, is_seen, np.random.default_rng(0)))
    model.net.train()
    with SynchronizationCounter() as counter:
        model.loss(batch).backward()
    assert counter.count < len(batch["windows_by_step"]) / 2


def test_batches_do_not_depend_on_the_number_of_threads(past, trained, monkeypatch):
    model = choose_model("trajweaver", trained.location, has_roads=False).build(past.setup)
    streams = []
    for thread_count in (1, 3):
        monkeypatch.setattr(batch_stream, "count_batch_threads", lambda n=thread_count, **_: n)
        batches = batch_stream.prefetch_batches(model, past, Progress())
        streams.append(list(itertools.islice(batches, 12)))
    torch.testing.assert_close(*streams, atol=0, rtol=0)


def test_a_replica_follows_its_models_weights(past, trained):
    model = choose_model("trajweaver", trained.location, has_roads=False).build(past.setup)
    replica = model.replicate()
    with torch.no_grad():
        for weights in model.net.parameters():
            weights.add_(1)
    torch.testing.assert_close(replica.net.state_dict(), model.net.state_dict())
