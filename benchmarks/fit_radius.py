"""Fits the MotionLaw constants behind `radius90_m` of the untrained models.

The fleets are the histories of Porto and Chicago, and a simulated one. No benchmark scores them.
"""

import numpy as np
import pandas as pd
from scenarios import arguments, history_fixes
from scipy.optimize import minimize
from thinning import BANDS_S, PATTERNS, move_to_one_date, recover_hidden_fixes, simulate_fleet

import trajlib
from trajlib.config.kernel_settings import Tuning
from trajlib.core.arrays import Floats
from trajlib.core.trips import Trips
from trajlib.fleet.radius_scales import COVERAGE, MIN_ERROR_M, MIN_NOISE_SCALE
from trajlib.recovery.interface import Queries
from trajlib.recovery.radii import RADIUS90_PER_SIGMA, TERM_COUNT, MotionLaw, compute_law_terms

# Every band of gap length gets the same weight. Porto, the only real taxi fleet, gets the most.
PORTO_POINTS_PER_BAND, OTHER_POINTS_PER_BAND = 8000, 2000
NOISE_RADIUS_M = RADIUS90_PER_SIGMA * Tuning().gps_noise_m


def add_law_terms(points: pd.DataFrame) -> pd.DataFrame:
    """Return the inferred `points`, with a column for each term of a MotionLaw."""
    is_fix = points["observed"].to_numpy()
    time_us = points["time"].dt.as_unit("us").astype("int64").to_numpy(copy=True)
    offsets = np.flatnonzero(np.r_[points["trip_id"] != points["trip_id"].shift(), True])
    raw_lon, raw_lat = (np.array(points[name]) for name in ("raw_lon", "raw_lat"))
    trips = Trips(offsets, time_us, raw_lon, raw_lat).where(is_fix)
    queries = Queries(offsets, time_us, is_fix.cumsum() - 1)
    # The points are as dense as the original fixes, so their line follows the route closely.
    line = Trips(offsets, time_us, np.array(points["lon"]), np.array(points["lat"]))
    terms = compute_law_terms(trips, queries, line.hops_m().cumsum()[is_fix])
    return points.assign(**dict(zip(MotionLaw._fields, terms.T, strict=True)))[~is_fix]


def sample_points(
    fixes: pd.DataFrame, roads: trajlib.Network | None, per_band: int
) -> pd.DataFrame:
    """Return hidden fixes of all patterns, evenly by gap length. With `roads`, those on a road."""
    dense = move_to_one_date(fixes)
    parts = (recover_hidden_fixes(dense, roads, pattern) for pattern in PATTERNS.values())
    points = pd.concat(map(add_law_terms, parts), ignore_index=True)
    points = points[points["edge_id"].notna() | (roads is None)].sample(frac=1, random_state=0)
    return points.groupby(np.digitize(points["gap_s"], BANDS_S, right=True)).head(per_band)


def fit_law(fleets: list[pd.DataFrame]) -> MotionLaw:
    """Regress the 90th percentile of the log error, and return the law of the first fleet.

    Each fleet has its own noise scale and intercept, as each date's holdout gives it.
    """
    points = pd.concat(fleets)
    fleet = np.repeat(np.arange(len(fleets)), [len(part) for part in fleets])
    terms = points[list(MotionLaw._fields)].to_numpy()
    terms = np.c_[terms, np.eye(len(fleets))[fleet, 1:]]
    log_error = np.log(np.maximum(points["error_m"].to_numpy(), MIN_ERROR_M))

    def compute_pinball_loss(parameters: Floats) -> float:
        law, noise_scale = np.split(parameters, [terms.shape[1]])
        radius_m = np.hypot(NOISE_RADIUS_M * noise_scale[fleet], np.exp(terms @ law))
        excess = log_error - np.log(radius_m)
        return float(np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean())

    initial = [0.5, 1, 0.3, 0.2, 0, 0, *np.zeros(len(fleets) - 1), *np.ones(len(fleets))]
    bounds = terms.shape[1] * [(None, None)] + len(fleets) * [(MIN_NOISE_SCALE, None)]
    bounds[terms.shape[1]] = (1, 1)  # The law must hold unscaled on the first fleet.
    optimum = minimize(compute_pinball_loss, initial, bounds=bounds, options={"ftol": 1e-12}).x
    return MotionLaw(*optimum[:TERM_COUNT].round(3).tolist())


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    porto = history_fixes(options.out, "2014-03", 3000)
    porto_roads = trajlib.read_roads(options.out / "porto" / "roads.osm.pbf")
    chicago = pd.read_parquet(options.out / "chicago" / "history.parquet")
    simulated, simulated_roads = simulate_fleet(seed=2)
    on_road = [
        sample_points(porto, porto_roads, PORTO_POINTS_PER_BAND),
        sample_points(simulated, simulated_roads, OTHER_POINTS_PER_BAND),
    ]
    off_road = [
        sample_points(porto, None, PORTO_POINTS_PER_BAND),
        sample_points(chicago, None, OTHER_POINTS_PER_BAND),
        sample_points(simulated, None, OTHER_POINTS_PER_BAND),
    ]
    print("On the road:", fit_law(on_road))
    print("Off it:", fit_law(off_road))
