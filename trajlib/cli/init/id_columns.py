"""Finds the columns that tell a sample's vehicles and trips apart."""

from collections.abc import Callable, Sequence

import pandas as pd

from trajlib.cli.init.roles import Roles
from trajlib.cli.init.tracks import Hops, share
from trajlib.core.names import plain
from trajlib.core.occupied_values import DEFAULT_STATE_MAP, normalize_value

type HopsBy = Callable[[Sequence[str]], Hops]  # Of the tracks that some id columns make.

FRACTION_OR_DATE = r"-?\d+[.,]\d*[1-9]\d*|\d+[-/]\d+[-/]\d+.*"
SHORT_CODE = 3  # Letters.
LEAST_ROWS = 5  # In fewer, each may well be another vehicle's.
# A counter changes at every hop, and the id of trips with just two fixes at every other.
MOST_TRIP_CHANGES = 0.6


def guess_ids(roles: Roles, hops_by: HopsBy) -> None:
    """Assign `vehicle` and `trip` by their names, where the fixes bear them out."""
    trips = [name for name in roles.named("trip") if _is_id(roles, name, "trip")]
    if "vehicle" not in roles.columns:
        for name in (name for name in roles.named("vehicle") if _is_id(roles, name, "vehicle")):
            # With its trip too, since anonymised trips may overlap in time.
            by_trip = (hops_by([name, trip]) for trip in trips)
            if hops_by([name]).are_drivable or any(map(_are_real_tracks, by_trip)):
                roles.assign("vehicle", name, "its name")
                break
    if "trip" not in roles.columns:
        for name in trips:
            if _names_trips(roles, name, hops_by):
                roles.assign("trip", name, "its name")
                break


def guess_unnamed_ids(roles: Roles, hops_by: HopsBy) -> None:
    """Take a column called `id` or, with no header, the first whose tracks a car could drive."""
    free = [name for name in possible_ids(roles) if not roles.has_names or plain(name) == "id"]
    if "polyline" in roles.columns:
        for name in free[:1]:
            roles.assign("trip", name, "looks like an id")
        return
    first = next((name for name in free if hops_by([name]).are_drivable), None)
    if first is None:
        return
    roles.assign("vehicle", first, "an id by which the fixes make tracks that a car could drive")
    for other in [name for name in free if name != first][:1]:
        for vehicle, trip in ((first, other), (other, first)):
            if _are_trips_of(roles, trip, vehicle, hops_by([vehicle])):
                roles.assign("vehicle", vehicle, "looks like an id")
                roles.assign("trip", trip, "an id whose values each keep to one vehicle")
                return


def _are_trips_of(roles: Roles, trip: str, vehicle: str, vehicle_hops: Hops) -> bool:
    """Tell whether one column's long ids divide the tracks of another's into stretches."""
    pairs = roles.rows[[vehicle, trip]].drop_duplicates()
    is_long = {name: roles.values[name].str.len().min() > SHORT_CODE for name in (trip, vehicle)}
    # A short code may be a fleet's or a colour's, unless there are several with several trips each.
    has_several = 2 <= pairs[vehicle].nunique() <= len(pairs) / 2
    is_vehicle = is_long[vehicle] or has_several or roles.columns["vehicle"] == vehicle
    if not (is_long[trip] and is_vehicle and pairs[trip].is_unique):
        return False
    return vehicle_hops.are_drivable and keeps_to_stretches(vehicle_hops, roles.rows[trip])


def possible_ids(roles: Roles) -> list[str]:
    """List the free columns that are neither fractions, dates, flags nor row counters."""
    names = (name for name in roles.free() if _is_id(roles, name, "trip"))
    return [name for name in names if not _is_flag(roles.values[name])]


def _is_flag(texts: pd.Series) -> bool:
    """Return whether a column mostly holds the two states of `occupied`, as digits or words."""
    if texts.str.isdigit().all():
        return set(texts) == {"0", "1"}
    states = texts.map(normalize_value).map(DEFAULT_STATE_MAP)
    return bool(states.nunique() == 2 and states.notna().mean() > 0.5)


def _is_id(roles: Roles, name: str, role: str) -> bool:
    if roles.values[name].str.fullmatch(FRACTION_OR_DATE).mean() >= 0.1:
        return False
    if "polyline" in roles.columns:
        return True
    texts = roles.rows[name].dropna()
    most_share = 0.9 if role == "vehicle" else MOST_TRIP_CHANGES
    return len(texts) < LEAST_ROWS or texts.nunique() <= most_share * len(texts)


def _names_trips(roles: Roles, name: str, hops_by: HopsBy) -> bool:
    """Tell a trip's id from a counter within each vehicle or trip, and from a constant."""
    vehicle = roles.columns.get("vehicle")
    if vehicle is None:
        return hops_by([name]).are_drivable
    if roles.rows[name].nunique() == 1 < roles.rows[vehicle].nunique():
        return False
    hops = hops_by([vehicle])
    return not hops.are_drivable or keeps_to_stretches(hops, roles.rows[name])


def _are_real_tracks(hops: Hops) -> bool:
    return bool(len(hops.end_row)) and hops.are_drivable


def keeps_to_stretches(hops: Hops, values: pd.Series) -> bool:
    """Return whether `values` mostly stay the same from one fix to the next."""
    return share(hops.changes(values)) <= MOST_TRIP_CHANGES
