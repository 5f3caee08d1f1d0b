"""Trains on a simulated history in memory, for a fixed number of steps so that runs are alike."""

import numpy as np
import pandas as pd

import trajlib
from trajlib.simulate.history import SimulatedHistory
from trajlib_models.common import calibration
from trajlib_models.training.brief import train_briefly
from trajlib_models.training.validation import Validation


class Past(SimulatedHistory):
    def train(self, name, steps, survey=None, /, **changes):
        return train_briefly(name, self.setup, self, steps, survey, **changes)

    def calibrated(self, model):
        model.radius_scales = calibration.fit_scales(*Validation(self, 1).errors(model))
        return model.as_stored()


def errors_m(truth, points):
    points = points[~points.observed].merge(truth, on=["trip_id", "time"])
    return trajlib.core.geo.distances_m(
        *(np.array(points[c]) for c in ("lon_x", "lat_x", "lon_y", "lat_y"))
    )


def odd_trips(fixes):
    some = fixes[fixes.vehicle_id == "taxi-003"]
    shift = some.assign(time=some.time.iloc[0] + pd.to_timedelta(np.arange(len(some)) * 337.3, "s"))
    return [
        some[:1].assign(trip_id="lone", vehicle_id=None),
        some[:2].assign(trip_id="pair"),
        some[:9].assign(trip_id="standing", lon=some.lon.iloc[0], lat=some.lat.iloc[0]),
        some.assign(trip_id="silences", vehicle_id="new").iloc[::7],
        shift.assign(trip_id="shift"),
        some.assign(trip_id=some.trip_id + "abroad", lon=some.lon + 9),
        shift[:5].assign(trip_id="excursion", lat=some.lat[:5] + 0.04 * (np.arange(5) == 2)),
    ]
