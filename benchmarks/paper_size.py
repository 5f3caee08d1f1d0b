"""Times the paper-sized TrajWeaver on traces of 512 points, with every other point hidden.

Each time is of the model's whole `recover`: features, 21 steps of sampling, and the routes.
"""

import argparse
import json
import statistics
import time
from typing import Any

import numpy as np
import torch
from memory_history import MemoryHistory

from trajlib.core.clocks import US_PER_S
from trajlib.core.routes import straight_routes
from trajlib.core.trips import Trips
from trajlib.learning.history_tables import Dense
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import at_dense_times
from trajlib_models.common import devices
from trajlib_models.trainable import Trainable
from trajlib_models.training.brief import train_briefly

POINTS = 512
INTERVAL_US = 3 * US_PER_S
STEP_DEG = 2e-4
REPEATS = 10


def make_random_walks(trace_count: int, seed: int) -> Dense:
    """Return traces of `POINTS` fixes."""
    steps_deg = np.random.default_rng(seed).normal(0, STEP_DEG, (2, trace_count, POINTS))
    lon, lat = steps_deg.cumsum(-1).reshape(2, -1)
    time_us = np.tile(np.arange(POINTS) * INTERVAL_US, trace_count)
    trips = Trips(np.arange(trace_count + 1) * POINTS, time_us, lon, lat)
    return Dense(trips, {"vehicle_id": np.full(trace_count, None)}, *straight_routes(trips))


def build_random_model(device: torch.device) -> Trainable:
    """Make the `paper` preset. No layer is left at zero, since a GPU multiplies zeros faster."""
    splits = {"train": [make_random_walks(1000, 0)]}
    history = MemoryHistory(splits, None, {"city": "walks", "timezone": "UTC"})
    setup = ModelSetup(None, device=str(device))
    model = train_briefly("trajweaver", setup, history, 0, preset="paper", window_slots=POINTS)
    for weights in model.net.parameters():
        if not weights.any():
            torch.nn.init.normal_(weights, std=0.01)
    return model


def time_recovery_s(model: Trainable, dense: Dense) -> float:
    """Recover the traces once, until their points are back on the host."""
    index = np.arange(len(dense.trips.lon)) % POINTS
    sparse = dense.trips.where((index % 2 == 0) | (index == POINTS - 1))
    queries, _ = at_dense_times(sparse, dense.trips)
    start = time.perf_counter()
    recovery = model.recover(sparse, queries, dense.context)
    elapsed_s = time.perf_counter() - start
    assert np.isfinite(recovery.places.along_m).all()
    return elapsed_s


def measure_paper_size(device: torch.device, trace_count: int) -> dict[str, Any]:
    """Return the first call's seconds, and the median and range of later calls on new traces."""
    model = build_random_model(device)
    first_s, *later_s = (
        time_recovery_s(model, make_random_walks(trace_count, seed)) for seed in range(1 + REPEATS)
    )
    return {
        "weights": sum(weights.numel() for weights in model.net.parameters()),
        "traces": trace_count,
        "first_s": round(first_s, 3),
        "seconds": round(statistics.median(later_s), 3),
        "range_s": [round(min(later_s), 3), round(max(later_s), 3)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--traces", type=int, default=100)
    options = parser.parse_args()
    torch.set_num_threads(1)  # As in a Spark task.
    print(json.dumps(measure_paper_size(devices.open_device(options.device), options.traces)))
