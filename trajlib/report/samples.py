"""The section of sample trips: a few of each status, the same on every run."""

from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
import shapely

from trajlib.report import maps, trimming
from trajlib.report.pages import Drawing, Section
from trajlib.report.privacy import Privacy
from trajlib.report.roads import Roads
from trajlib.report.trimming import Track
from trajlib.report.trip_maps import trip_map

SHOWN = 6
CANDIDATES = 3 * SHOWN  # Some have nothing left once their ends are cut.
MOST_POINTS = 2000
LONGEST_M = 100_000
# The statuses take turns, and the two usual ones take two for one of the others'. Within each,
# trips come first that go somewhere and, if partial, are off the road for more than their ends.
CHOICE = f"""
    SELECT trip_id, vehicle_id FROM (
        SELECT trip_id, vehicle_id, status, row_number() OVER (
            PARTITION BY status ORDER BY length_m BETWEEN 1000 AND 10000 AND fixes > 2 DESC,
                (1 - on_road_share) * length_m > 500 AND on_road_share > 0.3 DESC,
                md5(concat(trip_id, vehicle_id))
        ) AS turn
        FROM trips WHERE points <= {MOST_POINTS} AND length_m BETWEEN $shortest_m AND {LONGEST_M}
        QUALIFY turn <= {CANDIDATES}
    ) ORDER BY turn * if(status IN ('on_road', 'partial'), 1, 2), status != 'on_road', status
    LIMIT {CANDIDATES}
"""
TRIP_COLUMNS = "start_time, status, geometry"
POINT_COLUMNS = (
    "time, lon, lat, raw_lon, raw_lat, observed, radius90_m, edge_id IS NULL AS is_off_road"
)


def samples_section(
    database: Any, timezone: str, roads: Roads | None, privacy: Privacy, *, is_matched: bool
) -> Section:
    """Draw each of a few trips."""
    chosen = database.sql(CHOICE, params={"shortest_m": 2 * privacy.hidden_end_m}).fetchall()
    if not chosen:
        return Section({"trips": []}, {})
    trips = _rows_by_trip(database, "trips", TRIP_COLUMNS, chosen)
    points = _rows_by_trip(database, "points", POINT_COLUMNS, chosen)
    facts: list[dict[str, Any]] = []
    drawings: dict[str, Drawing] = {}
    for trip_id, vehicle_id in chosen:
        trip = trips[trip_id, vehicle_id or ""].iloc[0]
        own = points[trip_id, vehicle_id or ""]
        own["is_off_road"] &= is_matched  # On a night that was not matched, it says nothing.
        track = _track(trip["geometry"], own, roads)
        track = trimming.without_ends(track, privacy.hidden_end_m)
        if track.points.empty:
            continue
        name = f"trip_{len(facts) + 1}"
        drawings[name] = trip_map(track, roads)
        told = {
            "figure": name,
            "status": trip["status"],
            "length_m": shapely.LineString(track.route).length if len(track.route) > 1 else 0,
            "seen": int(track.points["observed"].sum()),
            "inferred": int((~track.points["observed"]).sum()),
        }
        if not privacy.is_redacted:
            start = trip["start_time"].astimezone(ZoneInfo(timezone))
            told |= {"trip_id": trip_id, "vehicle_id": vehicle_id, "clock": f"{start:%H:%M:%S}"}
        facts.append(told)
        if len(facts) == SHOWN:
            break
    return Section({"trips": facts}, drawings)


def _rows_by_trip(
    database: Any, table: str, columns: str, chosen: list[tuple[str, str | None]]
) -> dict[tuple[str, str], pd.DataFrame]:
    """Read some trips' rows. A list of values, unlike a join, lets the scan skip files."""
    query = f"""
        SELECT trip_id, coalesce(vehicle_id, '') AS vehicle, {columns} FROM {table}
        WHERE trip_id IN ({", ".join("?" * len(chosen))})
    """
    rows = database.sql(query, params=[trip_id for trip_id, _ in chosen]).to_arrow_table()
    return dict(iter(rows.to_pandas().groupby(["trip_id", "vehicle"])))


def _track(route_wkb: bytes, points: pd.DataFrame, roads: Roads | None) -> Track:
    points = points.sort_values("time")
    plane = roads.plane if roads else maps.Plane(*points[["lon", "lat"]].iloc[0])
    points[["x", "y"]] = plane.xy(points["lon"], points["lat"])
    points[trimming.FIX_XY] = plane.xy(points["raw_lon"], points["raw_lat"])
    return trimming.lay_out(plane.shapes(shapely.from_wkb(route_wkb)), points)
