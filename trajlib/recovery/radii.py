"""The untrained models' 90% radius: the receiver's noise and the unknown motion, in quadrature."""

import math
from typing import NamedTuple

import numpy as np

from trajlib.core.arrays import Floats
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import kernel
from trajlib.core.readings import noise_at
from trajlib.core.routes import Places, Routes, route_m_at
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.recovery.curves import compute_mean_velocity
from trajlib.recovery.interface import Queries

RADIUS90_PER_SIGMA = math.sqrt(-2 * math.log(0.1))


class MotionLaw(NamedTuple):
    """The coefficients of the log of the motion's 90% radius in metres."""

    intercept: float
    log_bridge_time: float  # The variance of a Brownian bridge, in seconds: most in mid-gap.
    log_velocity_change: float  # Between the gap and its neighbours, weighted by their nearness.
    log_length: float  # The length of the gap's route.
    log_gap: float  # The gap's duration over REFERENCE_GAP_S.
    sq_log_gap: float


TERM_COUNT = len(MotionLaw._fields)
# Fitted by benchmarks/fit_radius.py.
ON_ROAD_LAW = MotionLaw(0.09, 1.046, 0.208, 0.235, -0.16, -0.014)
OFF_ROAD_LAW = MotionLaw(-0.043, 0.954, 0.502, 0.25, -0.003, -0.067)
REFERENCE_GAP_S = 60.0
# The fit has few gaps outside this range, so the terms in the gap's duration are constant there.
MIN_FITTED_GAP_S, MAX_FITTED_GAP_S = 4.0, 600.0
# Added before logs are taken: a vehicle may move, or change its velocity, unseen between fixes.
MIN_LENGTH_M = 10.0
MIN_VELOCITY_CHANGE_MPS = 2.0


@kernel
def compute_law_terms(trips: Trips, queries: Queries, route_m: Floats) -> Floats:
    """Return a row of MotionLaw's terms for each inferred query, and of zeros for each fix.

    `route_m` is the distance along its trip's route of each fix.
    """
    terms = np.zeros((len(queries.fix), TERM_COUNT))
    gap_s = log_length = log_gap = start_change_mps = end_change_mps = 0.0
    for trip in range(len(trips.offsets) - 1):
        measured_fix = -1
        for query in range(queries.offsets[trip], queries.offsets[trip + 1]):
            fix = queries.fix[query]
            since_s = (queries.time_us[query] - trips.time_us[fix]) / US_PER_S
            if since_s == 0:
                continue
            if fix != measured_fix:
                measured_fix = fix
                velocity, gap_s = compute_mean_velocity(trips, fix)
                is_first = fix == trips.offsets[trip]
                is_last = fix + 2 == trips.offsets[trip + 1]
                # Beyond a trip's ends, the vehicle is taken to stand.
                before = 0j if is_first else compute_mean_velocity(trips, fix - 1)[0]
                after = 0j if is_last else compute_mean_velocity(trips, fix + 1)[0]
                start_change_mps = abs(velocity - before)
                end_change_mps = abs(velocity - after)
                fitted_gap_s = min(max(gap_s, MIN_FITTED_GAP_S), MAX_FITTED_GAP_S)
                log_length = math.log(MIN_LENGTH_M + max(route_m[fix + 1] - route_m[fix], 0.0))
                log_gap = math.log(fitted_gap_s / REFERENCE_GAP_S)
            share = since_s / gap_s
            change_mps = (1 - share) * start_change_mps + share * end_change_mps
            terms[query, 0] = 1
            terms[query, 1] = math.log(since_s * (1 - share))
            terms[query, 2] = math.log(MIN_VELOCITY_CHANGE_MPS + change_mps)
            terms[query, 3] = log_length
            terms[query, 4] = log_gap
            terms[query, 5] = log_gap**2
    return terms


@kernel
def compute_radii_m(
    routes: Routes,
    trips: Trips,
    fixes: Places,
    queries: Queries,
    places: Places,
    noise_m: float,
) -> Floats:
    """Return each query's radius. `noise_m` is the standard deviation of a fix's position."""
    route_m = np.empty(len(fixes.leg))
    for fix in range(len(route_m)):
        route_m[fix] = route_m_at(routes.legs, fixes.leg[fix], fixes.along_m[fix])
    terms = compute_law_terms(trips, queries, route_m)
    radius_m = np.empty(len(queries.fix))
    for query, fix in enumerate(queries.fix):
        if queries.time_us[query] == trips.time_us[fix]:
            radius_m[query] = RADIUS90_PER_SIGMA * noise_at(trips.readings, fix, noise_m)
            continue
        law = OFF_ROAD_LAW if routes.legs[places.leg[query]].edge == NO_EDGE else ON_ROAD_LAW
        log_motion = 0.0
        for term in range(TERM_COUNT):
            log_motion += law[term] * terms[query, term]
        radius_m[query] = math.sqrt((RADIUS90_PER_SIGMA * noise_m) ** 2 + math.exp(2 * log_motion))
    return radius_m
