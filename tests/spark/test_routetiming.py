"""`routetiming`, as the training job stores it."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings

import trajlib
from tests.drawing import without_ways
from tests.faulty_fleets import FLEETS, assert_invariants, build_faulty_feed
from tests.models.learning import errors_m
from tests.promises import assert_sound
from tests.spark.fleet import DATE, history, recover
from trajlib.learning.registry import choose_model
from trajlib.recovery.interface import ModelSetup
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib_models.routetiming.model import RouteTiming


@pytest.mark.parametrize("every_s", [30, 180])
def test_it_beats_hmm_at_any_rate_with_a_calibrated_radius(fleet, every_s):
    fixes = observe(fleet.truth, every_s=every_s)
    result = recover(fleet, fixes)
    assert_sound(result.points, result.traversals, result.trips, trajlib.edges_frame(fleet.roads))
    errors = errors_m(fleet.truth, result.points)
    assert (
        errors.mean()
        < 0.9 * errors_m(fleet.truth, recover(fleet, fixes, model="hmm").points).mean()
    )
    assert 0.8 < (errors <= result.points.query("not observed").radius90_m).mean() < 0.98


def test_it_learns_the_missing_bridge(fleet):
    is_on_bridge = ~fleet.truth.edge_id.isin(fleet.roads.edges.edge_id)
    crossings = fleet.truth[is_on_bridge][["trip_id", "time"]]
    fixes = observe(fleet.truth, every_s=180)
    learned, plain = (
        recover(fleet, fixes, model=m).points.merge(crossings) for m in ("routetiming@1", "hmm")
    )
    assert errors_m(fleet.truth, learned).mean() < 0.6 * errors_m(fleet.truth, plain).mean()


def test_odd_trips_and_batch_mates(fleet):
    fixes = observe(fleet.truth, every_s=120)
    some = fixes[fixes.vehicle_id == "taxi-003"]
    odd = [
        some[:1].assign(trip_id="lone", vehicle_id=None),
        some[:9].assign(trip_id="standing", lon=some.lon.iloc[0], lat=some.lat.iloc[0]),
        some.assign(trip_id="shift", vehicle_id="new").iloc[::7],
        some.assign(trip_id=some.trip_id + "abroad", lon=some.lon + 9),
    ]
    result = recover(fleet, pd.concat([fixes, *odd]))
    assert_sound(result.points, result.traversals, result.trips, trajlib.edges_frame(fleet.roads))
    assert np.isfinite(result.points.radius90_m).all()
    alone = recover(fleet, some).points
    together = alone[["trip_id", "time"]].merge(result.points)
    np.testing.assert_allclose(alone[["lon", "lat"]], together[["lon", "lat"]], rtol=0, atol=1e-6)
    assert recover(fleet, fixes[:0]).points.empty


def test_inputs_never_depend_on_hidden_fixes(fleet):
    stored = choose_model("routetiming@1", fleet.store.location, has_roads=True).stored
    model = RouteTiming(ModelSetup(fleet.roads, stored=stored))
    dense = next(history(fleet).dense("test"))
    is_seen = np.arange(len(dense.trips.lon)) % 9 == 0
    is_seen[dense.trips.offsets[:-1]] = is_seen[dense.trips.offsets[1:] - 1] = True
    moved = dense._replace(
        trips=dense.trips._replace(lon=dense.trips.lon + 0.01 * ~is_seen), routes=None, places=None
    )
    for real, other in zip(
        *(model.batches(d, is_seen, np.random.default_rng(0)) for d in (dense, moved)), strict=True
    ):
        assert [name for name in real if not torch.equal(real[name], other[name])] == ["true_xy"]


def test_after_a_map_update_it_carries_over_or_says_to_retrain(fleet, tmp_path, capsys):
    fixes = observe(fleet.truth, every_s=90)
    updated = without_ways(
        fleet.folder / "roads.osm.pbf", tmp_path / "a.osm.pbf", lambda way: way % 150 == 7
    )
    learned, plain = (
        errors_m(fleet.truth, recover(fleet, fixes, updated, m).points)
        for m in ("routetiming@1", "hmm")
    )
    assert learned.mean() < 0.95 * plain.mean()
    city.write_city(tmp_path / "b.osm.pbf", blocks=31)
    assert fleet.run(DATE, f"roads.path={tmp_path}/b.osm.pbf", f"warehouse={tmp_path}") == 1
    assert "Retrain" in capsys.readouterr().err


@settings(max_examples=5)
@given(faulty_fleet=FLEETS.filter(lambda fleet: fleet.interval_s >= 15))
def test_a_faulty_fleet_obeys_the_invariants(fleet, truth, faulty_fleet):
    feed = build_faulty_feed(truth, faulty_fleet)
    result = recover(fleet, feed.drop(columns=["is_intact", "is_moving"]))
    assert_invariants(result, feed, fleet.roads, trajlib.edges_frame(fleet.roads))
