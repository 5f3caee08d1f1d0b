"""Trains presets side by side on Porto's history, and scores them on its benchmark trips.

Each runs the product's own training in a process of its own, and all share one device. The history
is cleaned and matched in memory, so the host needs no Java.
"""

import argparse
import dataclasses
import json
import multiprocessing
import runpy
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from memory_history import MemoryHistory
from variants import Bench

import trajlib
from trajlib.core import geo, ragged
from trajlib.core.trips import Trips
from trajlib.learning.comparison import Case
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import TRIPS_AT_A_TIME
from trajlib.learning.registry import Choice, choose_model
from trajlib.recovery.baselines import Hmm
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import at_dense_times
from trajlib.recovery.recoverer import Recoverer
from trajlib_models.training.versions import train

TIMEZONE = "Europe/Lisbon"
CASE = Case("random", 8)
VALIDATION_SHARE = 0.05
COMPARED_TRIPS = 40  # Recovered on the CPU too.
DEFAULT_RUNS = [
    f"{model}:{{preset: {preset}}}"
    for model in ("trajweaver", "grftrajrec")
    for preset in ("paper", "cpu")
]

type Splits = dict[str, list[Dense]]


def prepare_batches(fixes: pd.DataFrame, roads_path: Path) -> list[Dense]:
    """Clean and match dense trips, as `trajlib prepare` does."""
    points = trajlib.recover(fixes, model="linear", step_s=None).points
    by_trip = points.groupby("trip_id", sort=False)
    columns = (points["time"].astype("int64"), points["raw_lon"], points["raw_lat"])
    trips = Trips(ragged.offsets_of(by_trip.size().to_numpy()), *map(np.array, columns))
    context = {"vehicle_id": by_trip["vehicle_id"].first().to_numpy(object)}
    dense = Dense(trips, context, *Hmm(ModelSetup(trajlib.read_roads(roads_path))).route(trips))
    rows = np.random.default_rng(0).permutation(trips.size)
    return [dense.take(part) for part in np.array_split(rows, -(-trips.size // TRIPS_AT_A_TIME))]


def prepare_splits(bench_directory: Path, roads_path: Path, pool: ProcessPoolExecutor) -> Splits:
    """Split the history by time, and take the benchmark's trips as `test`."""
    prepare = runpy.run_path(str(bench_directory / "prepare.py"))
    fixes = prepare["read_porto"]().rename(columns={"taxi_id": "vehicle_id"})
    start = prepare["trip_start"](fixes)
    is_history = start < prepare["PORTO_TEST_START"]
    is_train = start < start[is_history].quantile(1 - VALIDATION_SHARE)
    masks = {
        "train": is_train,
        "validation": is_history & ~is_train,
        "test": ~is_history & fixes.pop("benchmark"),
    }
    futures = {}
    for split, mask in masks.items():
        selected = fixes[mask]
        trip_number, trip_ids = pd.factorize(selected["trip_id"])
        parts = selected.groupby(trip_number % -(-len(trip_ids) // (10 * TRIPS_AT_A_TIME)))
        futures[split] = [pool.submit(prepare_batches, part, roads_path) for _, part in parts]
    return {
        split: [dense for future in parts for dense in future.result()]
        for split, parts in futures.items()
    }


def compare_with_cpu(choice: Choice, setup: ModelSetup, dense: Dense) -> dict[str, float]:
    """Return how far the device's inferred points lie from the CPU's."""
    sparse = CASE.of(dense.trips)
    queries, _ = at_dense_times(sparse, dense.trips)
    coordinates = []
    for each in (setup, dataclasses.replace(setup, device="cpu")):
        answer = Recoverer(choice.build(each), each).answer(sparse, queries, dense.context)
        coordinates += answer.positions[:2]
    apart_m = geo.distances_m(*coordinates)[queries.is_inferred(sparse)]
    return {
        "mean_from_cpu_m": round(float(apart_m.mean()), 3),
        "p99_from_cpu_m": round(float(np.quantile(apart_m, 0.99)), 3),
    }


def train_and_score(
    run: str, store: Path, splits: Splits, roads_path: Path, options: argparse.Namespace
) -> dict[str, Any]:
    """Train `model:{settings}` for the budget, and score it on the benchmark's trips."""
    torch.set_num_threads(1)
    name, _, settings = run.partition(":")
    config_values = {
        "city": "porto",
        "timezone": TIMEZONE,
        "model": name,
        "device": options.device,
        "roads": {"path": str(roads_path)},
        "model_store": str(store),
        "training": {"models": {name: yaml.safe_load(settings) or {}}},
    }
    history = MemoryHistory(splits, trajlib.read_roads(roads_path), config_values)
    began = time.monotonic()
    pinned = train(history.config, history, options.minutes, is_experiment=True).pinned
    training_s = time.monotonic() - began
    choice = choose_model(pinned, str(store), has_roads=True)
    assert choice.stored is not None
    info = choice.stored.info
    bench = Bench(history, 1, info["device"])
    bench.parts = splits["test"]
    compared = splits["test"][0].take(np.arange(COMPARED_TRIPS))
    return {
        "run": run,
        "training_s": round(training_s),
        "updates": info["progress"]["steps"],
        "trips": info["progress"]["trips"],
        "validation_curve": [check["mean_vs_linear"] for check in info["progress"]["curve"]],
        **bench.score(choice.build(bench.setup), CASE),
        **compare_with_cpu(choice, bench.setup, compared),
    }


def main() -> int:
    """Print a line of JSON for each run as it ends, and return 1 if any failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the directory of prepare.py")
    parser.add_argument("output_directory", type=Path, help="for a model store for each run")
    parser.add_argument("--runs", nargs="+", default=DEFAULT_RUNS, help="each model:{settings}")
    parser.add_argument("--minutes", type=float, default=8, help="of training, for each")
    parser.add_argument("--device", default="gpu")
    options = parser.parse_args()
    roads_path = options.bench.resolve().parent / "data/porto/roads.osm.pbf"
    trajlib.read_roads(roads_path)  # Fills the cache that the workers read.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        splits = prepare_splits(options.bench, roads_path, pool)
        print({split: sum(d.trips.size for d in batches) for split, batches in splits.items()})
        stores = (options.output_directory.resolve() / str(n) for n in range(len(options.runs)))
        futures = [
            pool.submit(train_and_score, run, store, splits, roads_path, options)
            for run, store in zip(options.runs, stores, strict=True)
        ]
        for future in as_completed(futures):
            if error := future.exception():
                traceback.print_exception(error)
            else:
                print(json.dumps(future.result()), flush=True)
    return int(any(future.exception() for future in futures))


if __name__ == "__main__":
    sys.exit(main())
