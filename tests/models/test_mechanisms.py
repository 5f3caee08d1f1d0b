"""Each of these mechanisms of the papers wins a small task that cannot be solved without it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from trajlib_models.grftrajrec.decoder import Decoder
from trajlib_models.grftrajrec.encoder import IntervalTransformer
from trajlib_models.grftrajrec.graph import EDGE_BITS, CandiGnn, Rcp
from trajlib_models.grftrajrec.road_tables import RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trajweaver import schedule
from trajlib_models.trajweaver.batch_manager import BatchManager
from trajlib_models.trajweaver.contexts import ContextEmbedding
from trajlib_models.trajweaver.denoiser import Denoiser
from trajlib_models.trajweaver.sampling import sample
from trajlib_models.trajweaver.settings import WeaverSettings
from trajlib_models.trajweaver.weaving import Weaver

WIDTH = 16
SLOTS = 32


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def learn(modules, loss, steps, rate=0.02):
    """Train on fresh examples each step, and give the mean of the last losses."""
    # A lone scalar has far to go in so few steps.
    groups = [
        {"params": weights, "lr": rate * (30 if name.endswith("bias_weights") else 1)}
        for name, weights in nn.ModuleList(modules).named_parameters()
    ]
    optimizer = torch.optim.Adam(groups, fused=True)
    falling = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(loss())
        losses[-1].backward()
        optimizer.step()
        falling.step()
    return torch.stack(losses[-10:]).mean().item()


def burst_error(**settings):
    """Fixes come in pairs at irregular times, and each must give its pair's mean."""
    layer = IntervalTransformer(GrfSettings(width=WIDTH, heads=1, **settings))
    into, out = nn.Linear(1, WIDTH), nn.Linear(WIDTH, 1)

    def loss():
        pair = torch.rand(64, 6).argsort(-1) // 2
        slot = 30 * pair + torch.rand(64, 6)
        value = torch.randn(64, 6, 1)
        wanted = (pair[:, :, None] == pair[:, None]).float() @ value / 2
        hidden = layer(into(value), slot, torch.zeros(64, 6, 2), torch.ones(64, 6, dtype=bool))
        return F.mse_loss(out(hidden), wanted)

    return learn([layer, into, out], loss, 200, 0.01)


def test_the_interval_bias_finds_the_fixes_that_are_near_in_time():
    assert burst_error(interval_bias=True, interval_scale=1) < 0.5 * burst_error(
        interval_bias=False
    )


def nearest_fix_error(**settings):
    """A slot must fetch the value of the fix that is nearest in time."""
    decoder = Decoder(GrfSettings(width=WIDTH, **settings), 1, 1)
    no_rcp = Rcp(torch.tensor([2**62]), torch.zeros(1))

    def loss():
        fixes = torch.randn(64, 5, WIDTH)
        slot = torch.randint(4, 12, (64, 5)).cumsum(-1).float()
        nearest = torch.randint(5, (64,))
        window = {"fixes": fixes, "keys": decoder.keys(fixes), "state": torch.zeros(64, WIDTH)}
        window |= {"fix_slot": slot, "fix_xy": torch.zeros(64, 5, 2), "fix_rcp": 0 * slot}
        window["is_fix"] = slot > 0
        own = torch.arange(64), nearest
        window["trip"] = edge = torch.arange(64)
        found = decoder._attend(window, no_rcp, slot[own] + 1, edge, torch.zeros(64, 2))
        return F.mse_loss(found, fixes[own])

    return learn([decoder], loss, 100, 0.05)


def test_feature_differences_point_the_decoder_at_the_nearest_fix():
    assert nearest_fix_error(feature_differences=True) < 0.05 * nearest_fix_error(
        feature_differences=False
    )


def junction_surprise(network, graph):
    """Of the three streets into a junction, the trip came by the one with the highest RCP."""
    arrays = {"edge_id": network.edges.edge_id, "edge_passes": np.ones(len(network))}
    roads = RoadTables(network, arrays | {"node2vec": np.zeros((len(network), 1))}, 0)
    junctions = (roads.entry_offsets.diff() == 4).nonzero()[::40, 0][:8]
    gnn = CandiGnn(GrfSettings(width=WIDTH, graph_width=WIDTH, graph=graph), roads.rows)
    out = nn.Linear(WIDTH, 3)

    def loss():
        trip = torch.arange(64)
        edge = junctions[trip % len(junctions)]
        came_by = torch.randint(3, (64,))
        street = roads.entry_from[roads.entry_offsets[edge] + 1 + came_by]
        keys = torch.cat([(trip << EDGE_BITS) + street, torch.tensor([2**62])])
        return F.cross_entropy(
            out(gnn(roads, Rcp(keys, torch.full((65,), 3.0)), trip, edge)), came_by
        )

    return learn([gnn, out], loss, 100)


def test_candignn_tells_by_the_rcp_which_street_a_trip_came_by(roads):
    assert junction_surprise(roads, "candignn") < 0.1 * junction_surprise(roads, "gcn")


def trained_denoiser(draw, steps, rungs, **settings):
    small = {"widths": (WIDTH, WIDTH), "attention_blocks": 0, "level_width": 8}
    net = Denoiser(WeaverSettings(**small, **settings), 1, ContextEmbedding(()), None)
    manager = BatchManager(rungs)
    learn([net], lambda: manager.loss(net, windows(*draw(24 // (rungs - 1)))), steps, 0.01)
    return net


def windows(facts, clean):
    nothing = torch.zeros_like(clean)
    return {"facts": facts, "clean": clean, "guess": nothing, "xy": nothing} | {
        "mask": torch.ones(len(clean), SLOTS, dtype=torch.long),
        "context": torch.zeros(len(clean), SLOTS, 0, dtype=torch.long),
    }


def samples(net, facts, steps):
    count = len(facts)
    conditions = windows(facts, torch.zeros(count, SLOTS, 2))
    slots = {name: values.flatten(0, 1) for name, values in conditions.items()}
    with torch.no_grad():
        weaver = Weaver(net, slots, np.arange(count + 1) * SLOTS, SLOTS)
        noise = torch.randn(count * SLOTS, 2)
        traces = sample(weaver, schedule.ladder(steps), lambda _: noise, is_ancestral=False)
    return traces.view(count, SLOTS, 2)


def test_steps_choose_a_side_of_a_block_where_one_step_drives_through_it():
    def either_side(count):
        side = torch.randint(2, (count, 1, 1)) * 2.0 - 1
        return torch.zeros(count, SLOTS, 1), side.expand(count, SLOTS, 2)

    net = trained_denoiser(either_side, 120, 7, state="none")
    in_one, in_many = (samples(net, torch.zeros(100, SLOTS, 1), n).mean((1, 2)) for n in (1, 21))
    assert in_one.abs().mean() < 0.5
    assert in_many.abs().mean() == pytest.approx(1, abs=0.15)
    assert 0.25 < (in_many > 0).float().mean() < 0.75


def far_clue_error(state):
    """A slot's side is told 16 slots before it, which is beyond one pass of so small a UNet."""

    def told_earlier(count):
        sides = (torch.randint(2, (count, 16, 1)) * 2.0 - 1).repeat_interleave(4, 1)
        is_told = torch.arange(SLOTS)[:, None] >= 16
        return sides[:, 16 : 16 + SLOTS], sides[:, :SLOTS].expand(-1, -1, 2) * is_told

    torch.manual_seed(0)
    net = trained_denoiser(told_earlier, 600, 7, state=state)
    facts, clean = told_earlier(200)
    return F.mse_loss(samples(net, facts, 7), clean).item()


def test_the_state_carries_a_clue_further_in_few_steps_than_one_pass_can_see():
    assert far_clue_error("add") < 0.6 * far_clue_error("none")
