"""A fixed set of thinned validation trips, on which any model can be scored."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trajlib.cleaning.vetting import as_seen
from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.errors import DataError
from trajlib.learning.history_tables import Thinned
from trajlib.learning.prepared import History
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import Model, ModelSetup
from trajlib.recovery.queries import at_dense_times
from trajlib.recovery.recoverer import Recoverer
from trajlib_models.common import calibration

ORDER_SEED = 0  # The same for every training seed, so that all versions meet the same trips.


class Errors(NamedTuple):
    """A value for each hidden fix."""

    wait_s: Floats
    error_m: Floats
    radius_m: Floats


class Validation:
    """Up to so many held-back trips, thinned as they were prepared.

    With `new_to`, a version's description, they are trips that it has not trained on either.
    """

    def __init__(
        self,
        history: History,
        trips: int,
        most_thinnings: int = 1,
        new_to: dict[str, Any] | None = None,
    ) -> None:
        training = history.config.training
        self.setup = ModelSetup(history.network)
        batches = []
        self.trips = 0
        self.cases = []
        held_back = (
            _new_to(history, new_to) if new_to else history.thinned("validation", ORDER_SEED)
        )
        for thinned in held_back:
            batches.append((self.trips, thinned))
            self.trips += thinned.dense.trips.size
            if self.trips >= trips:
                break
        # A few trips say more if each is thinned in several ways.
        thinnings = np.clip(trips // max(self.trips, 1), 1, most_thinnings)
        batches += [
            (first, Thinned.of(thinned.dense, training, training.seed + more))
            for more in range(1, thinnings)
            for first, thinned in batches
        ]
        trip_of_error = []
        for first, (dense, is_seen, _) in batches:
            sparse = as_seen(dense.trips, is_seen)
            queries, fix = at_dense_times(sparse, dense.trips)
            self.cases.append((dense, sparse, queries, fix))
            is_hidden = calibration.wait_s(sparse, queries) > 0
            trip_of_error.append(first + ragged.row_of_each(queries.offsets)[is_hidden])
        self.trip_of_error = np.concatenate(trip_of_error)
        linear_m = self.errors(Linear(ModelSetup(None))).error_m
        if not linear_m.sum():
            raise DataError("The history's trips are too short or too sparse to hide any fixes of.")
        self.linear_mean_m = float(linear_m.mean())

    def errors(self, model: Model) -> Errors:
        """Recover the trips with the nightly code, and measure against the hidden fixes."""
        recoverer = Recoverer(model, self.setup)
        parts = []
        for dense, sparse, queries, fix in self.cases:
            answer = recoverer.answer_or_refuse(sparse, queries, dense.context)
            lon, lat, *_ = answer.positions
            radius_m = answer.recovery.radius90_m
            error_m = geo.distances_m(lon, lat, dense.trips.lon[fix], dense.trips.lat[fix])
            wait_s = calibration.wait_s(sparse, queries)
            parts.append(np.stack([wait_s, error_m, radius_m])[:, wait_s > 0])
        return Errors(*np.concatenate(parts, axis=1))

    def parts_of_mean_m(self, errors: Errors) -> Floats:
        """Give each trip's part of the mean error. All its thinnings together are one draw."""
        return np.bincount(self.trip_of_error, errors.error_m) / len(errors.error_m)

    def scores(self, model: Model) -> dict[str, float]:
        """Run a model, and summarise its errors."""
        return self.summary(self.errors(model))

    def summary(self, errors: Errors) -> dict[str, float]:
        """Give the figures that a version's description holds."""
        mean_m = float(errors.error_m.mean())
        return {
            "mean_m": round(mean_m, 2),
            "mean_vs_linear": round(mean_m / self.linear_mean_m, 4),
            "within_radius90": round(float((errors.error_m <= errors.radius_m).mean()), 4),
        }


def _new_to(history: History, info: dict[str, Any]) -> Iterator[Thinned]:
    """Stream the validation trips outside a version's training range; if none, the test trips."""
    trained = info["history"]["train"]
    first_s, last_s = (
        datetime.datetime.fromisoformat(trained[end]).timestamp()
        for end in ("first_start", "last_start")
    )
    for split in ("validation", "test"):
        has_any = False
        for thinned in history.thinned(split, ORDER_SEED):
            trips = thinned.dense.trips
            start_s = trips.time_us[trips.offsets[:-1]] // US_PER_S
            if len(rows := np.flatnonzero((start_s < first_s) | (start_s > last_s))):
                has_any = True
                yield thinned.take(rows)
        if has_any:
            return
    raise DataError("it has trained on all of this history's recent trips")
