"""What surrounds every model, in every interface."""

import numpy as np
import pytest

from trajlib.core.errors import DataError
from trajlib.core.trips import Trips
from trajlib.recovery.baselines import Linear
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import on_grid
from trajlib.recovery.recoverer import Recoverer

SETUP = ModelSetup(None)
TRIPS = Trips(np.arange(0, 11, 2), np.arange(10) * 60_000_000, np.arange(10) / 200, np.ones(10))
QUERIES = on_grid(TRIPS, 15_000_000)


def answer(spoil, bad=(2,)):
    class Spoilt(Linear):
        def recover(self, trips, queries, context):
            recovery = super().recover(trips, queries, context)
            return spoil(recovery) or recovery if context["is_bad"].any() else recovery

    context = {"is_bad": np.isin(np.arange(5), bad)}
    return Recoverer(Spoilt(SETUP), SETUP).answer_or_refuse(TRIPS, QUERIES, context)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda r: 1 / 0,
        lambda r: r.routes.legs["edge"].fill(10**9),
        lambda r: r.routes.legs["line"].fill(-5),
        lambda r: r.routes.legs["to_m"].fill(np.nan),
        lambda r: r.routes.lines.fill(np.inf),
        lambda r: r.routes.lines.fill(95),
        lambda r: r.routes.lines.fill(0),
        lambda r: np.copyto(r.routes.lines, r.routes.lines[:, ::-1].copy()),
        lambda r: np.copyto(r.routes.lines, r.routes.lines + 0.02),
        lambda r: r.radius90_m.fill(0),
        lambda r: r.radius90_m.fill(-1),
        lambda r: r.radius90_m.fill(np.inf),
        lambda r: r.places.leg.fill(10**9),
        lambda r: r._replace(radius90_m=r.radius90_m[1:]),
        lambda r: r._replace(routes=r.routes._replace(offsets=r.routes.offsets * 99)),
        lambda r: "nonsense",
    ],
)
def test_a_trip_that_a_model_fails_on_or_answers_wildly_gets_straight_lines(spoil):
    spoilt, sound = answer(spoil), answer(lambda r: None)
    assert list(spoilt.errors) == [2]
    assert spoilt.summaries["status"].to_pylist().count("model_failed") == 1
    np.testing.assert_array_equal(spoilt.points.columns["lon"], sound.points.columns["lon"])


def test_a_model_that_fails_on_many_trips_is_to_blame():
    with pytest.raises(DataError, match="failed on 2 trips: ZeroDivisionError"):
        answer(lambda r: 1 / 0, bad=(1, 2))


@pytest.mark.parametrize(
    "fault", [RuntimeError("CUDA error: an illegal memory access"), MemoryError()]
)
def test_a_fault_of_the_machine_is_never_blamed_on_a_trip(fault):
    def fail(_):
        raise fault

    with pytest.raises(type(fault)):
        answer(fail)
