"""Runs a model on a batch of trips. The job, Python, evaluation and validation all do it here."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajlib.core import ragged
from trajlib.core.arrays import Floats, Ints
from trajlib.core.errors import DataError
from trajlib.core.routes import Places
from trajlib.core.trips import Context, Trips
from trajlib.recovery.answer_checks import validate_recovery
from trajlib.recovery.baselines import Linear
from trajlib.recovery.batches import joined
from trajlib.recovery.interface import Model, ModelSetup, Queries, Recovery, Sampler
from trajlib.recovery.rows import Answer, Map
from trajlib.recovery.speed_bound import bound_speeds
from trajlib.recovery.standing import hold_still

log = logging.getLogger(__name__)

POINTS_AT_A_TIME = 100_000
MOST_FAILED_SHARE = 0.01
# torch raises most of a card's faults as plain RuntimeErrors.
DEVICE_FAULT = re.compile(r"AcceleratorError|OutOfMemoryError|\b(CUDA|cuDNN|CUDNN|CUBLAS|NCCL|HIP)")


class _Question(NamedTuple):
    trips: Trips
    queries: Queries
    context: Context

    def take(self, first: int, end: int) -> _Question:
        if (first, end) == (0, self.trips.size):
            return self
        rows = np.arange(first, end)
        context = {name: values[rows] for name, values in self.context.items()}
        return _Question(self.trips.take(rows), self.queries.take(self.trips, rows)[0], context)


class Recoverer:
    """A model, with what every model needs around it.

    Standing fixes reach it as one place, and it is not asked what lies between them. Its answer is
    checked. A trip that it fails on gets straight lines, but a fault of the machine is raised.
    """

    def __init__(self, model: Model, setup: ModelSetup) -> None:
        self.model = model
        self.setup = setup
        self.roads = Map.of(setup.network)

    def answer(self, trips: Trips, queries: Queries, context: Context) -> Answer:
        """Recover any number of trips, a bounded number of points at a time."""
        question, asked_as = _without_standing(trips, queries, context)
        limit = max(POINTS_AT_A_TIME, getattr(self.model, "points_at_a_time", 0))
        runs = ragged.cut_by_total(np.diff(question.queries.offsets), limit) or [slice(0, 0)]
        errors: dict[int, str] = {}
        parts = [self._isolating(question, run.start, run.stop, errors) for run in runs]
        routes, places, radius90_m = joined(parts)
        bound_speeds(routes.legs, places, question.queries)
        places = Places(places.leg[asked_as], places.along_m[asked_as])
        recovery = Recovery(routes, places, radius90_m[asked_as])
        return Answer(self.roads, trips, queries, recovery, errors)

    def answer_or_refuse(self, trips: Trips, queries: Queries, context: Context) -> Answer:
        """Answer, unless the model fails on so many trips that the fault is its own."""
        answer = self.answer(trips, queries, context)
        if finding := too_many_failures(len(answer.errors), trips.size, [*answer.errors.values()]):
            raise DataError(finding)
        return answer

    def sample(
        self, trips: Trips, queries: Queries, context: Context, count: int, seed: int
    ) -> tuple[Floats, Floats]:
        """Draw versions of each trip, by sample and then by query."""
        assert isinstance(self.model, Sampler)
        question, asked_as = _without_standing(trips, queries, context)
        lon, lat = self.model.sample(*question, count, seed)
        return lon[:, asked_as], lat[:, asked_as]

    def _isolating(
        self, question: _Question, first: int, end: int, errors: dict[int, str]
    ) -> Recovery:
        """Halve a batch that the model fails on, until the trip to blame can get straight lines."""
        part = question.take(first, end)
        try:
            recovery = self.model.recover(*part)
            return validate_recovery(recovery, part.trips, part.queries, self.roads.vertices)
        except Exception as error:
            if isinstance(error, MemoryError) or DEVICE_FAULT.search(repr(error)):
                raise
            cause = repr(error)
        if end - first > 1:
            half = (first + end) // 2
            halves = ((first, half), (half, end))
            return joined([self._isolating(question, *ends, errors) for ends in halves])
        if end > first:
            if not errors:
                log.warning("The model failed on a trip, which gets straight lines: %s", cause)
            errors[first] = cause
        return Linear(self.setup).recover(*part)


def _without_standing(trips: Trips, queries: Queries, context: Context) -> tuple[_Question, Ints]:
    """Give what the model is asked and, for each query, the one asked that has its answer."""
    still, stands_on = hold_still(trips)
    is_asked = ~(stands_on[queries.fix] & queries.is_inferred(trips))
    asked_before = ragged.offsets_of(is_asked)
    asked = Queries(asked_before[queries.offsets], queries.time_us[is_asked], queries.fix[is_asked])
    return _Question(still, asked, context), asked_before[1:] - 1


def too_many_failures(failed: int, trips: int, errors: Sequence[str]) -> str | None:
    """Blame the model and not the data, if it failed on more than the odd trip."""
    if failed > max(1, int(MOST_FAILED_SHARE * trips)) or failed == trips >= 2:
        return f"The model failed on {failed:,} trips: {max(errors)}"
    return None
