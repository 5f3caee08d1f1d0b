"""Keeps a model's inferred points within a car's reach of each other and of the fixes."""

from trajlib.core.arrays import Records
from trajlib.core.clocks import US_PER_S
from trajlib.core.jit import borrowing, inlined
from trajlib.core.reach import MAX_CAR_MPS
from trajlib.core.routes import Places, route_m_at
from trajlib.recovery.interface import Queries

ROUNDING_M = 1e-3  # A place that is out of reach by less than this stays where it is.


@borrowing
def bound_speeds(legs: Records, places: Places, queries: Queries) -> None:
    """Move inferred `places` along their route, in place, until no step exceeds `MAX_CAR_MPS`.

    A gap whose own mean speed is higher is travelled at that mean.
    """
    first = 0
    for last in range(1, len(queries.fix)):
        if queries.fix[last] == queries.fix[first]:
            continue
        if last > first + 1:
            gap_m = _get_route_m(legs, places, last) - _get_route_m(legs, places, first)
            mean_m_per_us = gap_m / (queries.time_us[last] - queries.time_us[first])
            max_m_per_us = max(MAX_CAR_MPS / US_PER_S, mean_m_per_us)
            for query in range(first + 1, last):
                _pull_towards(legs, places, queries, query, query - 1, max_m_per_us)
            for query in range(last - 1, first, -1):
                _pull_towards(legs, places, queries, query, query + 1, max_m_per_us)
        first = last


@inlined
def _get_route_m(legs: Records, places: Places, query: int) -> float:
    return route_m_at(legs, places.leg[query], places.along_m[query])


@inlined
def _pull_towards(
    legs: Records, places: Places, queries: Queries, query: int, anchor: int, max_m_per_us: float
) -> None:
    """Move `query` towards `anchor` if it is further along the route than the time allows."""
    direction = query - anchor
    reach_m = max_m_per_us * (queries.time_us[query] - queries.time_us[anchor])
    limit_m = _get_route_m(legs, places, anchor) + reach_m
    if direction * (_get_route_m(legs, places, query) - limit_m) <= ROUNDING_M:
        return
    leg = places.leg[anchor]
    while leg != places.leg[query]:
        far_end_m = legs[leg].to_m if direction > 0 else legs[leg].from_m
        if direction * (route_m_at(legs, leg, far_end_m) - limit_m) >= 0:
            break
        leg += direction
    along_m = legs[leg].from_m + limit_m - legs[leg].route_m
    places.leg[query] = leg
    places.along_m[query] = min(max(along_m, legs[leg].from_m), legs[leg].to_m)
