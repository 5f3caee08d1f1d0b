"""What both papers' models must do, whatever is inside them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings

import trajlib
from tests.drawing import Drawing, fixes, metres
from tests.faulty_fleets import FLEETS, assert_invariants, build_faulty_feed
from tests.models.learning import errors_m, odd_trips
from tests.promises import assert_reachable_speeds, assert_sound
from trajlib.learning.comparison import Case
from trajlib.learning.registry import choose_model
from trajlib.recovery.queries import on_grid
from trajlib.recovery.rows import Map, positions
from trajlib.simulate.receiver import observe

pytestmark = pytest.mark.parametrize("name", ["grftrajrec", "trajweaver"])
BASELINE = {"grftrajrec": "hmm", "trajweaver": "linear"}


@pytest.mark.parametrize("every_s", [52, 150])
def test_it_beats_its_baseline_off_the_time_grid_with_a_fair_radius(name, every_s, recover, truth):
    seen = observe(truth, every_s=every_s)
    points = recover(seen, name).points
    errors = errors_m(truth, points)
    assert errors.mean() < 0.97 * errors_m(truth, recover(seen, BASELINE[name]).points).mean()
    assert 0.8 < (errors <= points.query("not observed").radius90_m).mean() < 0.99


@settings(max_examples=5)
@given(fleet=FLEETS.filter(lambda fleet: fleet.interval_s >= 15))
def test_a_faulty_fleet_obeys_the_invariants(name, recover, truth, roads, edges, fleet):
    feed = build_faulty_feed(truth, fleet)
    assert_invariants(
        recover(feed.drop(columns=["is_intact", "is_moving"]), name), feed, roads, edges
    )


@pytest.mark.parametrize("step_s", [4, 15, 100])
def test_odd_trips_keep_the_promises(name, step_s, recover, truth, roads, edges):
    seen = observe(truth, every_s=120)
    result = recover(pd.concat([seen, *odd_trips(seen)]), name, step_s=step_s)
    assert_sound(result.points, result.traversals, result.trips, edges)
    assert_reachable_speeds(result.edge_speeds, roads)
    assert (result.trips.status != "model_failed").all()
    assert np.isfinite(result.points.radius90_m).all()
    assert result.points.speed_mps.max() < 50
    assert recover(seen[:0], name).points.empty
    assert len(recover(seen[:1], name).points) == 1


def test_a_trip_does_not_depend_on_its_batch_mates(name, recover, truth):
    seen = observe(truth, every_s=120)
    together = recover(pd.concat([*odd_trips(seen), seen]), name).points
    for some in (seen[seen.vehicle_id == "taxi-007"], *odd_trips(seen)):
        alone = recover(some, name).points
        same = alone[["trip_id", "time"]].merge(together)
        np.testing.assert_allclose(alone[["lon", "lat"]], same[["lon", "lat"]], rtol=0, atol=1e-6)
        np.testing.assert_allclose(alone.radius90_m, same.radius90_m, rtol=1e-3)


def test_asking_for_other_times_moves_no_point(name, recover, truth):
    seen = observe(truth, every_s=120)
    grid = recover(seen, name).points.iloc[::3]
    asked = grid[["trip_id", "time"]].merge(recover(seen, name, at=grid).points)
    np.testing.assert_allclose(grid[["lon", "lat"]], asked[["lon", "lat"]], rtol=0, atol=1e-6)


def test_inputs_never_depend_on_hidden_fixes(name, past, trained):
    model = choose_model(name, trained.location, has_roads=True).build(past.setup)
    dense = past.days[-1]
    is_seen = np.arange(len(dense.trips.lon)) % 9 == 0
    is_seen[dense.trips.offsets[:-1]] = is_seen[dense.trips.offsets[1:] - 1] = True
    legs = dense.routes.legs.copy()
    legs["edge"] = legs["edge"][::-1]
    moved = dense._replace(
        trips=dense.trips._replace(lon=dense.trips.lon + 0.01 * ~is_seen),
        routes=dense.routes._replace(legs=legs),
    )
    pairs = zip(
        *(model.batches(d, is_seen, np.random.default_rng(0)) for d in (dense, moved)), strict=True
    )
    changed = {key for a, b in pairs for key in a if not torch.equal(a[key], b[key])}
    assert changed
    assert all(key.startswith("label_") or key.endswith("true_xy") for key in changed)


FIRST_FORMAT_X_M = {
    "grftrajrec": [10.0, 66.49, 241.29, 287.2, 390.0],
    "trajweaver": [10.0, 140.39, 289.91, 385.55, 390.0],
}


def test_a_model_of_the_first_format_gives_the_answers_that_it_gave(name):
    """The fixtures are tiny, with random weights."""
    road = Drawing("A       B       C", "ABC")
    stored = Path(__file__).parent / f"format-1/{name}/1.json"
    seen = fixes([(10, 0), (390, 0)], 120)
    points = trajlib.recover(seen, road.roads, model=stored, step_s=30).points
    assert metres(points)[:, 0] == pytest.approx(FIRST_FORMAT_X_M[name], abs=0.1)


def test_a_batch_that_runs_out_of_memory_is_halved_and_the_answer_is_the_same(name, past, trained):
    model = choose_model(name, trained.location, has_roads=True).build(past.setup)
    dense = past.days[-1].take(np.arange(30))
    sparse = Case("uniform", 6).of(dense.trips)
    asked = sparse, on_grid(sparse, 15_000_000), dense.context
    infer, sizes, room = model.infer, [], 10**9

    def short_of_memory(trips, queries, context):
        sizes.append(len(queries.fix))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError
        return infer(trips, queries, context)

    model.infer = short_of_memory
    whole = positions(Map.of(past.network), *model.recover(*asked)[:2])
    room = sizes[0] // 3
    in_parts = positions(Map.of(past.network), *model.recover(*asked)[:2])
    np.testing.assert_allclose(whole[:2], in_parts[:2], rtol=0, atol=1e-6)
    assert sum(size > room for size in sizes[1:]) == 2
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        model.recover(*asked)
