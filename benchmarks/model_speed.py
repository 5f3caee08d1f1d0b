"""Trips per CPU second of a model on a Porto scenario, with its matching and its tables' rows."""

import dataclasses
import json
import time

import numpy as np
import pyarrow.csv
import torch
from scenarios import arguments

from trajlib.config.city import Config
from trajlib.config.file import load_config
from trajlib.feeds.fixes import FeedRules, parse_fixes
from trajlib.fleet.pipeline import Work, recover_trips
from trajlib.fleet.trip_finding import TripBatch, TripRules, find_trips
from trajlib.learning.registry import Choice, choose_model
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer
from trajlib.roads.sources import configured_roads


def feed_rows(config: Config, trips: int | None = None) -> TripBatch:
    """Give a scenario's first trips, as a task has them after cleaning."""
    roles = {name: role for role, name in config.feed.column_names.items()}
    rows = pyarrow.csv.read_csv(config.feed.path).rename_columns(roles)
    fixes = parse_fixes(rows, FeedRules.of(config.feed, config.timezone))
    rules = TripRules(config.cleaning.rules, config.timezone, trips_are_named=True)
    batch = find_trips(fixes, rules).batch
    return batch.take(np.arange(batch.trips.size)[:trips])


def time_model(config: Config, choice: Choice, batch: TripBatch, device: str) -> dict[str, float]:
    """Load a model on one trip, then pass over all of them twice."""
    torch.set_num_threads(1)  # As in a Spark task.
    setup = ModelSetup(configured_roads(config.roads), timezone=config.timezone)
    setup = dataclasses.replace(setup, device=device)
    start = time.process_time()
    work = Work(Recoverer(choice.build(setup), setup), (), {})
    figures = {}
    for name, some in (
        ("load_s", batch.take(np.arange(1))),
        ("first_pass", batch),
        ("second_pass", batch),
    ):
        rows = recover_trips(work, some, on_grid(some.trips, 15_000_000))
        _ = rows.points, rows.traversals, rows.trips
        seconds = time.process_time() - start
        figures[name] = round(seconds, 1) if name == "load_s" else round(some.trips.size / seconds)
        start = time.process_time()
    return figures


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="+", default=["routetiming"])
    parser.add_argument("--scenario", default="random-8")
    parser.add_argument("--trips", type=int, help="default: all")
    parser.add_argument("--device", default="cpu", help="such as cuda:0")
    options = parser.parse_args()
    city = load_config(options.out / "porto" / f"{options.scenario}.yaml")
    for name in options.models:
        chosen = choose_model(name, city.model_store, has_roads=city.roads is not None)
        figures = time_model(city, chosen, feed_rows(city, options.trips), options.device)
        print(json.dumps({name: figures}))
