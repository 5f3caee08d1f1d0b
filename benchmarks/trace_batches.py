"""Scores `trajweaver` on its authors' test batches, on their masks, by cross-validation.

Each fold is scored by a model trained from scratch on the other folds' traces. The figure is the
paper's: the mean squared error of hidden points in standardised coordinates, times a thousand.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajlib.config.city import Config
from trajlib.config.section import validated
from trajlib.core import ragged
from trajlib.core.clocks import US_PER_S
from trajlib.core.routes import straight_routes
from trajlib.core.trips import Trips
from trajlib.learning.history_tables import SPLITS, Dense
from trajlib.learning.prepared import HeldHistory
from trajlib.learning.registry import choose_model
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import at_dense_times, interpolate
from trajlib.recovery.rows import Map, positions
from trajlib_models.training.versions import train
from trajlib_models.trajweaver.model import TrajWeaver

UNIT_DEG = 0.018  # About Xi'an's 2 km. The couriers' true scale is not published.
# Xi'an's times are fractions of a day. The couriers' are standardised; this makes their step 10 s.
UNIT_S = {"xian": 86_400, "courier": 18_445}
VALIDATION_TRACES = 8
SETTINGS = {
    "slots": "asked",
    "places": False,
    "error_power": 2,
    "guide_width": 96,
    "gaps_per_step": 1000,
}


def read_batch(path: Path) -> tuple[Dense, np.ndarray]:
    """Give the traces, placed on the equator, and which of their points are seen."""
    batch = dict(np.load(path))
    is_real = batch["mask"] >= 0
    seconds = np.round((batch["time"].astype(float) + 3) * UNIT_S[path.stem])
    time_us = np.int64(seconds * US_PER_S) + np.arange(
        seconds.shape[1]
    )  # Times must rise strictly.
    lon, lat = (UNIT_DEG * batch["position"][is_real, axis].astype(float) for axis in (0, 1))
    trips = Trips(ragged.offsets_of(is_real.sum(1)), time_us[is_real], lon, lat)
    first_ids = batch["context"][:, 0].T if "context" in batch else ()
    context = {f"id_{number}": ids for number, ids in enumerate(first_ids)}
    return Dense(trips, context, *straight_routes(trips)), batch["mask"][is_real] == 0


def read_strangers(path: Path) -> Trips:
    """Give another city's trips, moved to the equator."""
    fixes = pd.read_parquet(path).sort_values(["trip_id", "time"])
    east = (fixes["lon"] - fixes["lon"].median()) * np.cos(np.radians(fixes["lat"].median()))
    north = fixes["lat"] - fixes["lat"].median()
    time_us = fixes["time"].dt.as_unit("us").astype("int64")
    offsets = ragged.offsets_of(fixes.groupby("trip_id").size().to_numpy())
    return Trips(offsets, *map(np.array, (time_us, east, north)))


class Traces(HeldHistory):
    """A history in memory. Each pass turns and mirrors every training trace at random."""

    def __init__(
        self, config: Config, splits: dict[str, Dense], extras: list[str], strangers: Trips | None
    ) -> None:
        super().__init__(config, None, dict.fromkeys(("fingerprint", *SPLITS)))
        self.splits = splits
        self.extras = extras
        self.strangers = strangers

    def dense(self, split: str, seed: int | None = None) -> Iterator[Dense]:
        """Give a split."""
        dense, rng = self.splits[split], np.random.default_rng(seed)
        if split == "validation":
            # Copies that start a second apart are thinned differently, which steadies the score.
            for copy in range(5):
                yield dense._replace(
                    trips=dense.trips._replace(time_us=dense.trips.time_us + copy * US_PER_S)
                )
            return
        if self.strangers:
            some = self.strangers.take(rng.permutation(self.strangers.size)[: dense.trips.size])
            unknown = {name: np.full(some.size, None) for name in dense.context}
            yield Dense(some, unknown, *straight_routes(some))
        trips, trip = dense.trips, ragged.row_of_each(dense.trips.offsets)
        if "reversals" in self.extras and rng.random() < 0.5:
            point, last = np.arange(len(trip)), trips.offsets[trip + 1] - 1
            mirror = trips.offsets[trip] + last - point
            time_us = (
                trips.time_us[trips.offsets[trip]] + trips.time_us[last] - trips.time_us[mirror]
            )
            trips = Trips(trips.offsets, time_us, trips.lon[mirror], trips.lat[mirror])
        place = trips.lon + 1j * trips.lat * rng.choice([-1, 1], trips.size)[trip]
        place *= np.exp(2j * np.pi * rng.random(trips.size))[trip]
        # A few traces hold too few of a receiver's freezes to learn from, so each gets one more:
        # it repeats a position, falls silent, and resumes where the vehicle has got to.
        start = rng.integers(trips.offsets[:-1], trips.offsets[1:])[trip]
        frozen, silent = (rng.integers(2, most, trips.size)[trip] for most in (40, 15))
        since = (np.arange(len(trip)) - start) * ("freezes" in self.extras)
        place = np.where((since > 0) & (since <= frozen), place[start], place)
        is_silent = (since > frozen) & (since <= frozen + silent)
        trips = trips._replace(lon=place.real, lat=place.imag).where(~is_silent)
        yield dense._replace(trips=trips)


def fit(
    others: Dense,
    minutes: float,
    settings: dict[str, Any],
    extras: list[str],
    strangers: Trips | None,
) -> TrajWeaver:
    """Train with the product's own loop, on the paper's share of hidden points."""
    feed = {"path": "none", "columns": {name: name for name in ("trip", "time", "lon", "lat")}}
    models = {"trajweaver": SETTINGS | {"contexts": list(others.context)} | settings}
    rows = np.split(np.arange(others.trips.size), [VALIDATION_TRACES])
    with tempfile.TemporaryDirectory() as store:
        values = {
            "city": "trace",
            "timezone": "UTC",
            "model": "trajweaver",
            "warehouse": store,
            "model_store": store,
        }
        values |= {"feed": feed, "history": feed | {"keep": list(others.context)}}
        values["training"] = {"patterns": {"random": 1}, "one_in": [2], "models": models}
        config = validated(Config, values)
        history = Traces(
            config,
            {"validation": others.take(rows[0]), "train": others.take(rows[1])},
            extras,
            strangers,
        )
        train(config, history, minutes, is_experiment=True)
        return TrajWeaver(
            ModelSetup(None, stored=choose_model("trajweaver", store, has_roads=False).stored)
        )


def errors(model: TrajWeaver, dense: Dense, is_seen: np.ndarray) -> pd.DataFrame:
    """Give each hidden point's squared errors. One in a gap of over 30 minutes gets the line's."""
    sparse, trips = dense.trips.where(is_seen), dense.trips
    queries, fix = at_dense_times(sparse, trips)
    every = at_dense_times(trips, trips)[0]
    linear = interpolate(sparse.offsets, sparse.time_us, np.c_[sparse.lon, sparse.lat], every)
    found, is_missing = linear.copy(), ~is_seen
    found[fix] = np.column_stack(
        positions(Map.of(None), *model.recover(sparse, queries, dense.context)[:2])[:2]
    )
    is_missing[fix] = False
    squares = {
        name: 1000 * (((xy - np.c_[trips.lon, trips.lat]) / UNIT_DEG) ** 2).mean(1)
        for name, xy in (("linear", linear), ("trajweaver", found))
    }
    return pd.DataFrame(squares | {"missing": is_missing})[~is_seen]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batch", type=Path, help="xian.npz or courier.npz")
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--minutes", type=float, default=6, help="of training, for all the folds")
    parser.add_argument("--settings", type=json.loads, default={}, help="the model's, as JSON")
    parser.add_argument(
        "--extras", nargs="*", default=[], choices=["freezes", "reversals"], help="in training"
    )
    parser.add_argument("--also", type=Path, help="a Parquet file of other trips to train on")
    options = parser.parse_args()
    strangers = read_strangers(options.also) if options.also else None
    traces, seen = read_batch(options.batch)
    fold_of = np.random.default_rng(0).permutation(traces.trips.size) % options.folds
    parts = []
    for fold in range(options.folds):
        held, others = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        model = fit(
            traces.take(others),
            options.minutes / options.folds,
            options.settings,
            options.extras,
            strangers,
        )
        parts.append(
            errors(model, traces.take(held), seen[ragged.take_rows(traces.trips.offsets, held)[1]])
        )
        print(fold, parts[-1].mean().round(5).to_json(), flush=True)
    print(pd.concat(parts).mean().round(5).to_json())
