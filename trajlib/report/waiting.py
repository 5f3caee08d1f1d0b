"""Where the fleet waits: `stays` gathered into places, and by zone."""

from typing import Any

import numpy as np
import pandas as pd

from trajlib.report import charts, maps, wording
from trajlib.report.pages import Drawing, Section
from trajlib.report.privacy import Privacy
from trajlib.report.roads import Roads

CELL_DEGREES = 0.0005
MOST_CELLS = 5000
PLACE_RADIUS_M = 150.0
MOST_CANDIDATES = 300
PLACES_SHOWN = 12
ZONES_SHOWN = 12
DIGITS = 4  # Of a degree: about 10 m.
LARGEST_MARK_PX = 60
ON_DUTY_STAYS = "CREATE OR REPLACE VIEW on_duty_stays AS FROM stays WHERE off_duty IS NOT TRUE"
CELL = f"round(lon / {CELL_DEGREES})::INT AS east, round(lat / {CELL_DEGREES})::INT AS north"
CELLS = f"""
    SELECT {CELL}, avg(lon) AS mean_lon, avg(lat) AS mean_lat FROM on_duty_stays
    GROUP BY east, north ORDER BY sum(duration_s) DESC, east, north LIMIT {MOST_CELLS}
"""
IN_PLACES = f"(SELECT *, {CELL} FROM on_duty_stays) JOIN place_of_cell USING (east, north)"
WAITS = """
    WITH own AS (
        SELECT *, sum(duration_s) OVER (PARTITION BY {key}, coalesce(vehicle_id, trip_id)) AS own_s
        FROM {stays} WHERE {key} IS NOT NULL
    )
    SELECT sum(duration_s) / 3600 AS hours, count(*) AS waits, median(duration_s) / 60 AS minutes,
        nullif(count(DISTINCT vehicle_id), 0) AS vehicles, mode(zone ORDER BY zone) AS zone,
        mode(edge_id ORDER BY edge_id) AS edge_id, median(lon) AS lon, median(lat) AS lat
    FROM own GROUP BY {key}
    HAVING {is_crowd} AND max(own_s) <= {most_share} * sum(duration_s) + 1e-3
    ORDER BY hours DESC, lon, lat LIMIT {most}
"""
WITH_STREETS = """
    SELECT waits.* EXCLUDE (edge_id), name AS street FROM ({waits}) AS waits
    LEFT JOIN (SELECT edge_id, name FROM edges WHERE network_id = $network_id) USING (edge_id)
    ORDER BY hours DESC, lon, lat
"""


def waiting_section(
    database: Any, network_id: str | None, roads: Roads | None, privacy: Privacy
) -> Section:
    """List and draw the places with the most hours of waiting."""
    database.execute(ON_DUTY_STAYS)
    cells = database.sql(CELLS).df()
    if cells.empty:
        return Section({"hours": 0, "places": [], "zones": []}, {})
    plane = roads.plane if roads else maps.Plane(cells["mean_lon"][0], cells["mean_lat"][0])
    cells["place"] = _gather(plane.xy(cells["mean_lon"], cells["mean_lat"]))
    database.register("place_of_cell", cells.query("place >= 0")[["east", "north", "place"]])

    def waits(key: str, stays: str, most: int) -> list[dict[str, Any]]:
        limits = {"is_crowd": privacy.is_crowd_sql, "most_share": privacy.most_share_of_one}
        query = WITH_STREETS.format(waits=WAITS.format(key=key, stays=stays, most=most, **limits))
        return database.sql(query, params={"network_id": network_id}).to_arrow_table().to_pylist()

    places = waits("place", IN_PLACES, PLACES_SHOWN)
    for place in places:
        place["name"] = ", ".join(filter(None, (place["street"], place["zone"])))
        place["coordinates"] = wording.coordinates(place["lon"], place["lat"], DIGITS)
    facts = {
        "hours": database.sql("SELECT sum(duration_s) / 3600 FROM on_duty_stays").fetchall()[0][0],
        "places": places,
        "zones": waits("zone", "on_duty_stays", ZONES_SHOWN),
        "radius_m": PLACE_RADIUS_M,
    }
    return Section(facts, {"ranks": _draw(pd.DataFrame(places), plane, roads)} if places else {})


def _gather(xy: Any) -> Any:
    """Give each cell a place, or -1. The fullest cell that is left takes those around it."""
    place = np.full(len(xy), -1)
    for number in range(MOST_CANDIDATES):
        if not len(left := np.flatnonzero(place < 0)):
            break
        is_near = np.hypot(*(xy[left] - xy[left[0]]).T) <= PLACE_RADIUS_M
        place[left[is_near]] = number
    return place


def _draw(places: pd.DataFrame, plane: maps.Plane, roads: Roads | None) -> Drawing:
    xy = plane.xy(places["lon"].round(DIGITS), places["lat"].round(DIGITS))
    box = maps.box_around(xy, margin_m=600)
    drawn = roads.background(box) if roads else maps.blank_map(box)
    size_px = LARGEST_MARK_PX * np.sqrt(places["hours"] / places["hours"].max())
    drawn.scatter(*xy.round().T, size=size_px.to_numpy(), color=charts.BLUE, alpha=0.25)
    maps.add_numbers(drawn, xy, charts.BLUE)
    tips = []
    for index, place in enumerate(places.itertuples()):
        waited = f"{place.hours:,.1f} hours, in {wording.counted(place.waits, 'wait')}"
        text = f"{index + 1}. {place.name or place.coordinates}\n{waited}"
        tips.append(maps.tip_at(xy[index], text))
    return Drawing(drawn, tips)
