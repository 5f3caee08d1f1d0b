"""Scores TrajWeaver's published point and its samples by the number of steps.

Each figure is over the mean error of straight lines, whose energy score is that error.
"""

import json
from collections import Counter
from typing import Any

import numpy as np
from scenarios import arguments
from variants import Bench

from trajlib.core import geo
from trajlib.learning.comparison import Case
from trajlib.learning.history_tables import Dense
from trajlib.learning.registry import choose_model
from trajlib.recovery.queries import at_dense_times, interpolate

CASE = Case("random", 8)
SAMPLES = 8


def sample_sums(model: Any, dense: Dense) -> dict[str, float]:
    """Add up the scores of a batch's hidden fixes. The best sample is chosen for each gap."""
    sparse = CASE.of(dense.trips)
    queries, fix = at_dense_times(sparse, dense.trips)
    is_hidden = queries.is_inferred(sparse)
    true = dense.trips.lon[fix], dense.trips.lat[fix]
    straight = interpolate(sparse.offsets, sparse.time_us, np.c_[sparse.lon, sparse.lat], queries)
    samples = list(zip(*model.sample(sparse, queries, dense.context, SAMPLES, 0), strict=True))
    errors_m = np.array([geo.distances_m(*sample, *true) for sample in samples]) * is_hidden
    apart_m = np.array([geo.distances_m(*a, *b) for a in samples for b in samples]) * is_hidden
    by_gap_m = np.array([np.bincount(queries.fix, error_m) for error_m in errors_m])
    return {
        "linear": geo.distances_m(*straight.T.copy(), *true)[is_hidden].sum(),
        "energy_score": errors_m.sum() / SAMPLES - apart_m.sum() / (2 * SAMPLES * (SAMPLES - 1)),
        "best_of_8": by_gap_m.min(0).sum(),
    }


def figures(bench: Bench, model: Any) -> dict[str, float]:
    """Score a model at its own numbers of steps."""
    sums = Counter[str]()
    for dense in bench.parts:
        sums.update(sample_sums(model, dense))
    linear_m = sums.pop("linear")
    ratios = {name: round(float(total / linear_m), 4) for name, total in sums.items()}
    return bench.score(model, CASE) | ratios


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("scenario", help="such as porto/no-map-8")
    parser.add_argument("models", nargs="+", help="stored versions, or their paths")
    parser.add_argument("--steps", type=int, nargs="+", default=[2, 5, 11, 21])
    parser.add_argument("--trips", type=int, default=300)
    options = parser.parse_args()
    city = Bench.open(options.out / f"{options.scenario}.yaml", options.trips)
    for name in options.models:
        stored = choose_model(name, city.config.model_store, has_roads=False).stored
        assert stored is not None
        for steps in options.steps:
            scores = figures(city, city.build(stored, steps=steps, sample_steps=steps))
            print(json.dumps({"model": name, "steps": steps} | scores), flush=True)
