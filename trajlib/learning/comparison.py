"""Runs a model and the baselines on sparse trips, and scores them on the dense ones."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from trajlib.cleaning.vetting import as_seen
from trajlib.core.arrays import Bools
from trajlib.core.routes import Places, Routes
from trajlib.core.trips import Context, Trips
from trajlib.learning import metrics
from trajlib.learning.metrics import Tally, Track
from trajlib.learning.thinning import thin
from trajlib.recovery.baselines import Hmm, Linear
from trajlib.recovery.interface import Model, ModelSetup, Queries, Recovery
from trajlib.recovery.queries import at_dense_times
from trajlib.recovery.recoverer import Recoverer
from trajlib.recovery.rows import Map, positions
from trajlib.recovery.standing import hold_still
from trajlib.roads import search
from trajlib.roads.costs import Costs

type Tallies = defaultdict[tuple[str, str], Tally]  # By case and method.


class Case(NamedTuple):
    """A way of thinning, written as `random-8`."""

    pattern: str
    one_in: float

    def __str__(self) -> str:
        return f"{self.pattern}-{self.one_in:g}"

    def of(self, dense: Trips) -> Trips:
        """Thin trips, in the same way on every run."""
        return as_seen(dense, thin(dense, {self.pattern: 1.0}, [self.one_in], 0).is_seen)


class LinearThenHmm(Hmm):
    """The papers' baseline: straight lines first, and those points matched to the roads."""

    def recover(self, trips: Trips, queries: Queries, context: Context) -> Recovery:
        """Answer a batch, with no radius."""
        routes, places, radius_m = Linear(ModelSetup(None)).recover(trips, queries, context)
        lon, lat, *_ = positions(Map.of(None), routes, places)
        return Recovery(
            *self.route(Trips(queries.offsets, queries.time_us, lon, lat)), radius_m * np.nan
        )


class Comparison:
    """The methods, and the sums of their scores so far."""

    def __init__(self, setup: ModelSetup, name: str, model: Model) -> None:
        self.methods: dict[str, Model] = {"linear": Linear(setup)}
        self.tallies: Tallies = defaultdict(Tally)
        self.roads = Map.of(setup.network)
        self.labeller = None
        if (network := setup.network) is not None:
            self.labeller = Hmm(setup)
            self.methods |= {"linear+hmm": LinearThenHmm(setup), "hmm": self.labeller}
            by_length = Costs(np.ones(len(network)), np.zeros(len(network.turns.onto)))
            self.graph = search.build_graph(network, by_length)
            self.search = search.new_search(self.graph)
        self.methods[name] = model
        self.recoverers = {name: Recoverer(model, setup) for name, model in self.methods.items()}

    def add(self, case: str, sparse: Trips, dense: Trips, context: Context) -> None:
        """Score a batch at each dense fix that the sparse trip spans."""
        queries, fix = at_dense_times(sparse, dense)
        is_slot = fix >= 0
        is_scored = np.zeros(len(dense.time_us), bool)
        is_scored[fix[is_slot]] = True
        truth = dense.where(is_scored)
        is_hidden = queries.is_inferred(sparse)[is_slot]
        label = (
            self._track(*self.labeller.route(hold_still(dense)[0]), is_scored)
            if self.labeller
            else None
        )
        for name, method in self.methods.items():
            routes, places, radius_m = (
                self.recoverers[name].answer_or_refuse(sparse, queries, context).recovery
            )
            found = self._track(routes, places, is_slot)
            tally = self.tallies[case, name]
            metrics.add_free_space(tally, truth, is_hidden, found, radius_m[is_slot])
            if label is not None and method.needs_roads:
                metrics.add_on_road(tally, truth.offsets, label, found, self.graph, self.search)

    def _track(self, routes: Routes, places: Places, is_wanted: Bools) -> Track:
        places = Places(places.leg[is_wanted], places.along_m[is_wanted])
        lon, lat, *_ = positions(self.roads, routes, places)
        return Track(lon, lat, routes.legs["edge"][places.leg], places.along_m)
