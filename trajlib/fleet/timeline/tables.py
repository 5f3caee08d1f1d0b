"""Makes `stays` and `vehicle_days` from a track: all of some vehicles' sound fixes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.cleaning.cleaner import sort_fixes
from trajlib.cleaning.faults import RawFixes
from trajlib.config.kernel_settings import Rules
from trajlib.core import geo, ragged
from trajlib.core.arrays import Floats, Ints, Records
from trajlib.core.clocks import US_PER_S, midnights_around
from trajlib.core.columns import NO_ID, codes_of, encoded, factorize, to_numpy
from trajlib.core.jit import kernel
from trajlib.core.occupied_values import UNKNOWN
from trajlib.feeds.digests import text_hashes
from trajlib.fleet.timeline import days
from trajlib.fleet.timeline.hops import describe_hops
from trajlib.fleet.timeline.stays import find_stays
from trajlib.fleet.zones import Polygons, zones_at
from trajlib.roads.grid import FOOT, nearest_feet
from trajlib.roads.network import Grid, Network

ON_STREET_M = 30.0


class TimelineRules(NamedTuple):
    """The settings that the two tables depend on."""

    cleaning: Rules
    timezone: str
    trips_are_named: bool
    zones: Polygons | None = None


def by_bucket(track: pa.Table, buckets: int) -> list[pa.Table]:
    """Deal a track's rows out, so that all of a vehicle's are in one bucket."""
    vehicle = text_hashes(track["vehicle_id"])
    bucket = np.where(vehicle == 0, text_hashes(track["trip_id"]), vehicle) % 1_000_003 % buckets
    ends = ragged.offsets_of(np.bincount(bucket, minlength=buckets))
    in_order = np.argsort(bucket, kind="stable")
    return [_compacted(track.take(rows)) for rows in np.split(in_order, ends[1:-1])]


def _compacted(track: pa.Table) -> pa.Table:
    """Leave the other buckets' ids behind."""
    for name in ("vehicle_id", "trip_id"):
        ids = encoded(track[name].cast(pa.string()))
        track = track.set_column(track.column_names.index(name), name, ids)
    return track


def timeline_columns(
    track: pa.Table, rules: TimelineRules, network: Network | None
) -> dict[str, dict[str, Any]]:
    """Give the columns of both tables, for every date in the track."""
    vehicle_id, trip_id = encoded(track["vehicle_id"]), encoded(track["trip_id"])
    vehicle, trip = codes_of(vehicle_id), codes_of(trip_id)
    # With no vehicle, each trip has its own stays, and there is no day.
    group, _ = factorize(np.where(vehicle < 0, -1 - trip, vehicle))
    columns = [to_numpy(track[name]) for name in ("time_us", "lon", "lat", "occupied")]
    # Two trips of a vehicle can have a fix at one instant, and `occupied` then breaks the tie.
    unsorted = RawFixes._make(
        [group, *columns, columns[-1].astype(np.int64), np.zeros(len(group), np.int8)]
    )
    offsets, order = sort_fixes(unsorted)
    fixes = RawFixes._make(values[order] for values in unsorted)

    def read_sorted(name: str) -> Any:
        return to_numpy(track[name])[order]

    flags = read_sorted("is_driving"), read_sorted("follows_jump")
    hops = describe_hops(fixes, offsets, trip[order], *flags, rules.cleaning, rules.trips_are_named)
    dates, midnights_us = midnights_around(fixes.time_us, rules.timezone)
    stays = find_stays(hops, rules.cleaning, midnights_us)
    trip_columns = days.TripColumns._make(map(read_sorted, days.TripColumns._fields))
    totals = days.total_days(hops, stays, trip_columns, midnights_us)
    totals = totals[vehicle[order[totals[:, days.FIX]]] >= 0]

    first, last = order[stays["first"]], order[stays["last"]]
    is_in_trip = (trip[first] == trip[last]) & (trip[first] >= 0)
    own_date = dates[np.searchsorted(midnights_us, stays["start_us"], "right") - 1]
    stay_columns = _stay_columns(stays, rules.zones, network) | {
        "vehicle_id": vehicle_id.take(first),
        "trip_id": trip_id.take(pa.array(first, mask=~is_in_trip)),
        "date": _dates(np.where(is_in_trip, to_numpy(track["day"])[first], own_date)),
    }
    day = totals[:, days.DAY]
    day_columns = _day_columns(totals, np.diff(midnights_us)[day]) | {
        "vehicle_id": vehicle_id.take(order[totals[:, days.FIX]]),
        "date": _dates(dates[day]),
    }
    return {"stays": stay_columns, "vehicle_days": day_columns}


def _stay_columns(
    stays: Records, zones: Polygons | None, network: Network | None
) -> dict[str, Any]:
    lon, lat = stays["lon"].round(7), stays["lat"].round(7)
    columns: dict[str, Any] = {
        "start_time": stays["start_us"],
        "end_time": stays["end_us"],
        "duration_s": (stays["end_us"] - stays["start_us"]) / US_PER_S,
        "silent_s": stays["silent_us"] / US_PER_S,
        "lon": lon,
        "lat": lat,
        "edge_id": np.full(len(stays), NO_ID),
        "occupied": pa.array(stays["occupied"] == 1, mask=stays["occupied"] == UNKNOWN),
        "off_duty": stays["is_off_duty"] > 0,
    }
    if network is not None:
        edge = _nearest_edges(network.grid, *geo.project(network.origin, lon, lat))
        columns["edge_id"] = np.append(network.edges.edge_id, NO_ID)[edge]
    if zones is not None:
        columns["zone"] = zones_at(zones, lon, lat)
    return columns


@kernel
def _nearest_edges(grid: Grid, x: Floats, y: Floats) -> Ints:
    feet = np.empty(1, FOOT)
    edge = np.full(len(x), -1)
    for i in range(len(x)):
        if nearest_feet(grid, x[i], y[i], 0.0, feet) and feet[0]["distance_m"] <= ON_STREET_M:
            edge[i] = feet[0]["edge"]
    return edge


def _day_columns(totals: Ints, day_us: Ints) -> dict[str, Any]:
    def seconds(column: int) -> Floats:
        return totals[:, column] / US_PER_S

    if_time_is_told = np.where(totals[:, days.EMPTY] + totals[:, days.OCCUPIED] > 0, 1, np.nan)
    is_told = totals[:, days.LABELLED_FIXES] > 0
    is_told |= (totals[:, days.TRIPS] == 0) & ~np.isnan(if_time_is_told)
    per_mm = np.where(is_told, 1e-3, np.nan)
    return {
        "driving_s": (totals[:, days.ON] - totals[:, days.WAITING]) / US_PER_S,
        "waiting_s": seconds(days.WAITING),
        "off_s": (day_us - totals[:, days.ON]) / US_PER_S,
        "silent_s": seconds(days.SILENT),
        "occupied_s": seconds(days.OCCUPIED) * if_time_is_told,
        "empty_s": seconds(days.EMPTY) * if_time_is_told,
        "trips": totals[:, days.TRIPS],
        "fares": np.where(is_told, totals[:, days.FARES], NO_ID),
        "length_m": totals[:, days.LENGTH] / 1000,
        "occupied_m": totals[:, days.OCCUPIED_LENGTH] * per_mm,
        "empty_m": totals[:, days.EMPTY_LENGTH] * per_mm,
        "between_trips_m": totals[:, days.BETWEEN_TRIPS] / 1000,
    }


def _dates(days_since_1970: Ints) -> pa.Array:
    return pa.array(days_since_1970.astype(np.int32), pa.date32())
