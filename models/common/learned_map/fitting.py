"""Learns all that needs no gradients: the map's missing links, usual times, and route costs."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from trajlib.config.kernel_settings import Tuning
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.history_tables import Dense
from trajlib.learning.prepared import History
from trajlib.matching.matcher import Matcher
from trajlib.recovery.interface import ModelSetup, StoredModel
from trajlib_models.common.learned_map import edge_statistics, links
from trajlib_models.common.learned_map.dwell import DwellCounter
from trajlib_models.common.learned_map.route_learning import RouteLearner
from trajlib_models.common.readings import learns_readings

log = logging.getLogger(__name__)

KEPT_AS = "learned-map-1"  # Raise the number when the fitting changes.
# Shares of the training budget.
LINK_SHARE = 0.01
COUNTING_SHARE = 0.08
ROUTE_SHARE = 0.15
MOST_STRAY_FIXES = 1_500_000
MOST_ROUTE_PASSES = 8
LESSONS_PER_PASS = 3
MAX_VEHICLES = 20_000


def fit_statistics(setup: ModelSetup, history: History, seconds: float, seed: int) -> StoredModel:
    """Give the arrays that `edge_statistics` and `links` read.

    An earlier training's serve if they are from this history and had as much time.
    """
    kept = history.kept_fit(KEPT_AS)
    if kept is None or kept.info["fitting_budget_s"] < seconds:
        kept = _fit(setup, history, seconds, seed)
        history.keep_fit(KEPT_AS, kept)
    else:
        log.info("Taking the learned map of an earlier training on this history")
    return kept


def _fit(setup: ModelSetup, history: History, seconds: float, seed: int) -> StoredModel:
    assert setup.network is not None
    log.info("Learning where the map falls short, the roads' usual times and the drivers' routes")
    strays = []
    room = MOST_STRAY_FIXES
    for dense, _ in _within(LINK_SHARE * seconds, history, seed, 1):
        strays.append(dense.trips.take(np.flatnonzero(_leaves_map(dense))))
        if (room := room - len(strays[-1].time_us)) < 0:
            break
    arrays = links.to_arrays(links.find_links(setup.network, setup.tuning, strays))
    network = links.with_links(setup.network, arrays)
    matcher = Matcher(network)

    counter = DwellCounter(network, setup.timezone)
    vehicles = set[str]()
    for dense, _ in _within(COUNTING_SHARE * seconds, history, seed, 1):
        for part in _on_links(dense, matcher, setup.tuning):
            counter.add(part)
        if len(vehicles) < MAX_VEHICLES:
            vehicles.update(filter(None, dense.context["vehicle_id"]))

    learner = RouteLearner(network)
    rng = np.random.default_rng(seed)
    for dense, done in _within(ROUTE_SHARE * seconds, history, seed, MOST_ROUTE_PASSES):
        for part in _on_links(dense, matcher, setup.tuning) * LESSONS_PER_PASS:
            learner.learn(part.routes, int(rng.integers(1 << 62)), 1 - done)
    arrays |= edge_statistics.to_arrays(network, learner.costs, counter.estimates())
    info = {"vehicles": sorted(vehicles), "fitting_budget_s": seconds}
    return StoredModel(info | learns_readings(history), arrays)


def _within(
    seconds: float, history: History, seed: int, passes: int
) -> Iterator[tuple[Dense, float]]:
    """Stream the training trips until the time or the passes run out, with the share done."""
    began = None
    trips = 0
    done = 0.0
    for number in range(passes):
        for dense in history.dense("train", seed + number):
            yield dense, done
            # The clock starts after the first batch, which may have had kernels to compile.
            began = began or time.monotonic()
            trips = trips + dense.trips.size
            done = max(
                (time.monotonic() - began) / seconds,
                trips / (passes * history.facts["train"]["trips"]),
            )
            if done >= 1:
                return


def _leaves_map(dense: Dense) -> np.ndarray:
    return np.logical_or.reduceat(dense.routes.legs["edge"] == NO_EDGE, dense.routes.offsets[:-1])


def _on_links(dense: Dense, matcher: Matcher, tuning: Tuning) -> list[Dense]:
    """Match again, with the links, only the trips that the map alone could not carry."""
    leaves = _leaves_map(dense)
    strays = dense.trips.take(np.flatnonzero(leaves))
    return [dense.take(np.flatnonzero(~leaves)), Dense(strays, {}, *matcher.match(strays, tuning))]
