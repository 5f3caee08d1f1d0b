import math
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import trajlib
from tests.drawing import Drawing, fixes, metres
from tests.models.learning import errors_m
from trajlib.core import ragged
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.learning.registry import choose_model
from trajlib.learning.store import Store
from trajlib.learning.thinning import thin
from trajlib.recovery.queries import evenly, on_grid
from trajlib.recovery.rows import Answer, Map
from trajlib.roads.search import HALF
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib_models.common.local_time import local_hours
from trajlib_models.grftrajrec import corridor, stitching, windows
from trajlib_models.grftrajrec.graph import EDGE_BITS, Rcp


@pytest.fixture(scope="module")
def model(past, trained):
    return choose_model("grftrajrec", trained.location, has_roads=True).build(past.setup)


@pytest.fixture(scope="module")
def sparse(past):
    trips = past.days[-1].trips.take(np.arange(40))
    return trips.where(thin(trips, {"random": 1}, [8], 0).is_seen)


def arcs_into(model, edge):
    turns = model.map.network.turns
    left = ragged.row_of_each(turns.offsets)
    return left[(turns.onto == edge) & ~model.map.network.is_wrong_way[left]].tolist()


def test_geogat_is_two_layers_of_graph_attention(model):
    gat, roads = model.grf.encoder.road.geo, model.grf.roads

    def reference(edge, depth):
        if depth == 0:
            return roads.vectors[roads.row[edge]]
        layer, (source, owner) = gat.layers[depth - 1], gat.scorers[depth - 1]
        mapped = torch.stack(
            [layer.weight @ reference(e, depth - 1) for e in (edge, *arcs_into(model, edge))]
        )
        weights = F.leaky_relu(mapped @ source + mapped[0] @ owner, 0.2).softmax(0)
        return (weights @ mapped + layer.bias).relu()

    edges = torch.tensor([5, 700, 1500, 700])
    with torch.no_grad():
        for _ in ("computed", "kept"):
            torch.testing.assert_close(
                gat(roads, edges), torch.stack([reference(int(e), 2) for e in edges])
            )


def test_candignn_attends_within_each_edges_own_arcs_by_its_own_trips_rcp(model):
    gnn, roads, count = model.grf.encoder.road.candidates, model.grf.roads, len(model.map.network)
    values = 3 * torch.rand(2, count, generator=torch.manual_seed(0))
    keys = (torch.arange(2)[:, None] << EDGE_BITS) + torch.arange(count)
    edge = int(model.map.statistics.log_passes.argmax())
    with torch.no_grad():
        found = gnn(
            roads, Rcp(keys.flatten(), values.flatten()), torch.arange(2), torch.tensor([edge] * 2)
        )
        own, before = gnn.table(roads.row[edge]), arcs_into(model, edge)
        others = gnn.table(roads.row[before])
        for trip, rcp in enumerate(values):
            weights = gnn.score((rcp[before] - rcp[edge])[:, None] * (others - own)).softmax(0)
            torch.testing.assert_close(
                found[trip], gnn.out(gnn.mix(torch.cat([own, (weights * others).sum(0)])))
            )
    assert not torch.equal(found[0], found[1])


def test_a_corridor_is_the_edges_on_routes_within_the_slack_and_the_time(model, sparse):
    graph = model.map.searches.forward
    turns = nx.DiGraph()
    edge_m, left = graph.edge_label >> HALF, ragged.row_of_each(graph.turn_offsets)
    cost_m = (graph.turn_label >> HALF) + edge_m[graph.turn_onto]
    turns.add_weighted_edges_from(
        zip(left.tolist(), graph.turn_onto.tolist(), cost_m.tolist(), strict=True)
    )
    gaps, checked = model.map.match(sparse, local_hours(sparse.time_us, "UTC")), 0
    for fix in gaps.first_fix[:25]:
        stops = corridor.find_stops(model.sketcher.corridors, gaps, fix, 1e4)
        if not stops[:, corridor.EXTRA].any():
            continue
        source, target, *inner = stops[:, corridor.EDGE].astype(int)
        out = nx.single_source_dijkstra_path_length(turns, source)
        back = nx.single_source_dijkstra_path_length(turns.reverse(copy=False), target)
        least_m = out[target] - edge_m[target]
        slack_m = int(
            min(corridor.SLACK.base_m + corridor.SLACK.share * least_m, corridor.SLACK.most_m)
        )
        within = {e for e in out.keys() & back.keys() if out[e] + back[e] <= out[target] + slack_m}
        assert set(inner) <= within
        assert len(inner) > 0.8 * (len(within) - 2)  # The rest lie beyond an end of the gap.
        assert (stops[:, corridor.FLOW] < 1.05).all()  # A route may use an edge twice.
        route_m = stops[:, corridor.BEFORE + corridor.METRES :: 3].sum(1)
        hurried = corridor.find_stops(
            model.sketcher.corridors, gaps, fix, (route_m[0] + 1) / corridor.FASTEST_MPS
        )
        assert sorted(hurried[:, corridor.EDGE]) == sorted(
            stops[route_m <= route_m[0] + 1, corridor.EDGE]
        )
        checked += 1
    assert checked > 5


@given(st.integers(0, 10**6))
def test_any_choices_are_stitched_into_a_route_that_a_car_could_drive(model, sparse, seed):
    sketch = model.sketcher.sketch(sparse, np.zeros(sparse.size, int))
    rng = np.random.default_rng(seed)
    matched = model._matched_places(sketch)
    roads = model.map.matcher.router
    network = model.map.network
    edge = np.c_[
        sketch.gaps.routes.legs["edge"][matched.leg], sketch.inputs.by_slot["slot_edge"][:, :5]
    ]
    along_m = np.c_[
        matched.along_m, rng.random(edge[:, 1:].shape) * network.edges.length_m[edge[:, 1:]]
    ]
    gain = np.where((edge < 0) & (np.arange(6) > 0), -math.inf, rng.random(edge.shape))
    states = stitching.States(edge, along_m, gain)
    chosen = stitching.choose(roads, sketch.gaps.routes.legs, matched, sketch.slots, states, 1e-4)
    routes, places = stitching.join(
        roads, sketch.gaps.routes, matched, sketch.slots, states, chosen
    )

    legs = routes.legs
    assert (chosen > 0).mean() > 0.5
    assert (legs["edge"][places.leg] == edge[np.arange(len(edge)), chosen.clip(0)]).all()
    a, b = legs["edge"][:-1], legs["edge"][1:]
    goes_on = (np.diff(ragged.row_of_each(routes.offsets)) == 0) & (a >= 0) & (b >= 0)
    assert (network.edges.v[a] == network.edges.u[b])[goes_on].all()
    route_m = legs["route_m"][places.leg] + places.along_m - legs["from_m"][places.leg]
    step_m = np.diff(route_m)[np.diff(ragged.row_of_each(sketch.slots.offsets)) == 0]
    assert -1e-6 <= step_m.min() <= step_m.max() < 23 * corridor.FASTEST_MPS + 60


@given(
    st.lists(st.lists(st.integers(1, 2000), max_size=40), min_size=1, max_size=4),
    st.integers(4, 60),
)
def test_windows_decode_each_slot_once_and_see_its_fixes(gaps_s, size):
    time_us = np.concatenate([np.cumsum([0, *gaps]) for gaps in gaps_s]) * US_PER_S
    trips = Trips(
        ragged.offsets_of(np.array([len(g) + 1 for g in gaps_s])), time_us, time_us, time_us
    )
    slots = evenly(trips, 15 * US_PER_S)
    cut = windows.cut(trips.offsets, slots, size)
    offsets, slot = ragged.spans(cut.first_slot, cut.slots)
    window, trip = ragged.row_of_each(offsets), ragged.row_of_each(trips.offsets)
    assert slot.tolist() == list(range(len(slots.fix)))
    last_fix = cut.first_fix + cut.fixes - 1
    assert (trip[cut.first_fix] == trip[last_fix]).all()
    assert (cut.first_fix[window] <= slots.fix).all()
    assert (slots.fix + slots.is_inferred(trips) <= last_fix[window]).all()
    assert cut.slots.max() <= size + 121


SMALL_PAPER = {"preset": "paper", "attention_width": 16, "edge_width": 8}
VARIANTS = [
    {"interval_bias": True},
    {"feature_differences": True},
    {"graph": "candignn"},
    {"graph": "gcn"},
    {"time_and_space": True},
    {"priors": False, "teacher_forcing": 0.5},
    SMALL_PAPER,
]


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_each_variant_learns_and_runs_free(changes, past, model, sparse):
    common = {"width": 32, "graph_width": 32, "least_passes": 2, "windows_per_step": 16}
    before, variant = (
        past.train("grftrajrec", n, model.stored, **common | changes) for n in (0, 16)
    )
    dense = past.days[-1].take(np.arange(16))
    batch = next(
        variant.batches(
            dense, thin(dense.trips, {"random": 1}, [4], 0).is_seen, np.random.default_rng(0)
        )
    )
    losses = []
    for each in (before, variant):
        each.net.train()
        torch.manual_seed(0)
        losses.append(each.loss(batch).item())
    assert losses[1] < losses[0]

    variant.net.eval()
    unlabelled = {
        name: values for name, values in batch.items() if not name.startswith(("label", "true"))
    }
    with torch.no_grad():
        assert torch.equal(variant.grf(batch).xy, variant.grf(unlabelled).xy)
    queries, context = on_grid(sparse, 15 * US_PER_S), {"vehicle_id": np.full(sparse.size, None)}
    answer = Answer(
        Map.of(past.network), sparse, queries, variant.recover(sparse, queries, context)
    )
    assert np.median(answer.summaries["mean_snap_m"]) < 25


def test_a_slow_return_along_a_street_is_not_taken_for_standing():
    road, places = Drawing("A       B       C", "ABC"), [20, 100, *range(190, 20, -20)]
    stored = Path(__file__).parent / "format-1/grftrajrec/1.json"
    points = trajlib.recover(fixes([(x, 0) for x in places]), road.roads, model=stored).points
    assert metres(points)[:, 0] == pytest.approx(places, abs=stitching.STANDING_WITHIN_M)


def test_the_default_network_beats_hmm(past, model, truth, roads, tmp_path):
    sizes = {"least_passes": 2, "windows_per_step": 48, "window_slots": 24}
    store = Store(str(tmp_path))
    store.add(past.train("grftrajrec", 120, model.stored, **sizes).as_stored())
    seen = observe(truth, every_s=150)
    options = {"model_store": store.location, "timezone": city.TIMEZONE}
    learned_m, plain_m = (
        errors_m(truth, trajlib.recover(seen, roads, model=name, **options).points).mean()
        for name in ("grftrajrec", "hmm")
    )
    assert learned_m < 0.95 * plain_m
