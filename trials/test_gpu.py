"""Runs the pandas UDF's own function on a GPU for each trained model. Needs no Java."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

import trajlib
from tests.models.learning import Past
from trajlib.core import geo, packed
from trajlib.learning.comparison import Case
from trajlib.learning.registry import Choice
from trajlib.recovery.queries import on_grid
from trajlib.simulate import city
from trajlib.spark.session.gpus import Placement
from trajlib.spark.stages.shipping import BroadcastModel
from trajlib.spark.stages.udfs import run_on_frames

POSITIONS = pa.schema([("lon", pa.float64()), ("lat", pa.float64())])


@pytest.mark.parametrize("card", ["cpu", "cuda:0"])  # The first only shows that the trial works.
@pytest.mark.parametrize("name", ["routetiming", "grftrajrec", "trajweaver"])
def test_a_gpu_gives_the_cpus_points(name, card, tmp_path):
    if card != "cpu" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    city.write_city(tmp_path / "roads.osm.pbf")
    past = Past(trajlib.read_roads(tmp_path / "roads.osm.pbf"))
    broadcast = SimpleNamespace(value=(Choice(name, past.train(name, 20).as_stored()), past.setup))
    rows = pa.table(packed.pack_trips(Case("random", 8).of(past.days[-1].trips)))

    def positions_on(device):
        def task(given):
            recoverer = BroadcastModel(True, name, Placement(device), broadcast).load()
            trips = packed.unpack_trips(given.combine_chunks().to_batches()[0])
            context = {"vehicle_id": np.full(trips.size, "v"), "occupied": np.full(trips.size, -1)}
            answer = recoverer.answer(trips, on_grid(trips, 15_000_000), context)
            assert (recoverer.setup.device, answer.errors) == (device, {})
            yield pa.table(answer.positions[:2], schema=POSITIONS)

        (frame,) = run_on_frames(task, rows.schema, POSITIONS, [rows.to_pandas()])
        return np.array(frame.lon), np.array(frame.lat)

    assert np.quantile(geo.distances_m(*positions_on("cpu"), *positions_on(card)), 0.99) < 1
