"""Compiles every kernel at set-up, so that the first night does not do it in each worker."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, cast

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import trajlib
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.fleet.map_fit import count_contradictions
from trajlib.fleet.map_issues.issue import LEAST_TRIPS
from trajlib.learning.comparison import Case, Comparison
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import HeldHistory
from trajlib.learning.rcp import candidate_probabilities
from trajlib.learning.registry import model_class, model_names
from trajlib.recovery.baselines import Hmm
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib.recovery.off_map import WithOffMapModel
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer


class _OneTripHistory(HeldHistory):
    def __init__(self, trip: Dense) -> None:
        self.trip = trip
        self.facts = {"train": {"trips": 1}}
        self.config = cast(Any, SimpleNamespace(step_s=15))
        self.kept = ()
        self.zones = None

    def dense(self, split: str, seed: int | None = None) -> Iterator[Dense]:
        yield self.trip


def _find_a_missing_link(fixes: pd.DataFrame) -> None:
    ends = [[(9.999, 50), (10.0045, 50)], [(10.0055, 50), (10.01, 50)]]
    broken = trajlib.read_roads(gpd.GeoDataFrame(geometry=shapely.linestrings(ends), crs=4326))
    fleet = pd.concat(fixes.assign(trip_id=number) for number in range(LEAST_TRIPS))
    _ = trajlib.match(fleet, broken).map_issues


def compile_kernels() -> None:
    """Take one trip on one street through the API, training and evaluation."""
    street = shapely.LineString([(10, 50), (10.01, 50)])
    roads = trajlib.read_roads(gpd.GeoDataFrame(geometry=[street], crs=4326))
    trip = Trips(
        np.array([0, 3]), np.arange(3) * 30 * US_PER_S, 10 + np.arange(3) / 300, np.full(3, 50.0)
    )
    times = pd.to_datetime(trip.time_us, unit="us", utc=True)
    fixes = pd.DataFrame({"trip_id": 1, "time": times, "lon": trip.lon, "lat": trip.lat})
    for result in (trajlib.recover(fixes, roads), trajlib.recover(fixes, at=times)):
        _ = result.trips, result.traversals, result.edge_speeds, result.map_issues, result.stays

    trajlib.recover(fixes.assign(vehicle_id=["a", None, "a"]))
    unnamed = fixes.rename(columns={"trip_id": "vehicle_id"})
    _ = trajlib.recover(unnamed.assign(occupied=[0, 1, 1], speed_mps=8.0), roads).stays

    _find_a_missing_link(fixes)

    repeated_hour = pd.date_range("2025-10-26 01:00", periods=3, freq="30s")
    trajlib.recover(fixes.assign(time=repeated_hour), timezone="Europe/Lisbon")

    setup = ModelSetup(roads)
    context = {"vehicle_id": np.array([None])}
    dense = Dense(trip, context, *Hmm(setup).route(trip))
    candidate_probabilities(roads, trip)
    answer = Recoverer(Hmm(setup), setup).answer(trip, on_grid(trip, US_PER_S), context)
    count_contradictions(roads, answer, is_routed=True)
    kinds: list[Any] = [model_class(name) for name in model_names()]
    for kind in (kind for kind in kinds if kind.__module__.startswith("trajlib_models.")):
        fitted = kind.survey(setup, kind.Settings(), _OneTripHistory(dense), 1.0, 0)
        stored = StoredModel(fitted.info | {"settings": {}}, fitted.arrays)
        model = kind(ModelSetup(roads, stored=stored))
        list(model.batches(dense, np.array([True, False, True]), np.random.default_rng(0)))
        Comparison(setup, "", model).add("", Case("uniform", 2).of(trip), trip, context)
        if not kind.needs_roads:
            sparse = Case("uniform", 2).of(trip)
            model.sample(sparse, on_grid(sparse, US_PER_S), context, 1, 0)
            away = sparse._replace(lat=sparse.lat + np.array([0, 0.003]))
            WithOffMapModel(setup, Hmm(setup), model).recover(
                away, on_grid(away, US_PER_S), context
            )
