"""How the fleet spent its day: the totals of `vehicle_days`, and its vehicles by the hour."""

import datetime
import math
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trajlib.core.clocks import DAY, US_PER_HOUR, US_PER_S, midnight_us, utc_time
from trajlib.report import charts, wording
from trajlib.report.pages import Drawing, Section, Tip

S_PER_HOUR = US_PER_HOUR // US_PER_S
# A named trip that holds several fares is `occupied` throughout, which would flatter the chart.
MOST_HIRED_VS_DAYS = 1.15
WITH_FARES = {
    "hired": ("Hired", charts.BLUE),
    "driving": ("Driving empty", charts.ORANGE),
    "waiting": ("Waiting empty", charts.GREY),
}
WITHOUT_FARES = {"driving": ("Driving", charts.BLUE), "waiting": ("Waiting", charts.GREY)}
TOTALS = """
    SELECT count(*) AS vehicles, sum(driving_s + waiting_s) AS working_s,
        sum(waiting_s) / nullif(working_s, 0) AS waiting_share, sum(occupied_s) AS hired_s,
        hired_s / nullif(sum(occupied_s + empty_s), 0) AS hired_share, sum(fares)::BIGINT AS fares,
        sum(length_m) AS driven_m,
        sum(empty_m) / nullif(sum(occupied_m + empty_m), 0) AS empty_distance_share
    FROM vehicle_days
"""
# Stays overlap trips, so each vehicle's starts and ends are swept in order.
# Times are in hours from the date's midnight.
HOURLY = f"""
    WITH spans AS (
        SELECT vehicle_id, trip_id, start_time, end_time, occupied, 0 AS is_stay, 0 AS is_off
        FROM trips
        UNION ALL
        SELECT vehicle_id, trip_id, start_time, end_time, occupied, 1, (off_duty IS TRUE)::INT
        FROM stays
    ), changes AS (
        SELECT hash(coalesce(vehicle_id, trip_id)) AS vehicle, is_stay, is_off,
            coalesce(occupied::INT, 0) AS is_occupied, unnest([1, -1]) AS step,
            (epoch(unnest([start_time, end_time])) - $midnight_s) / {S_PER_HOUR} AS since
        FROM spans WHERE epoch(end_time) > $midnight_s
    ), states AS (
        SELECT since, lead(since) OVER so_far AS until, sum(step) OVER so_far AS spans,
            sum(step * is_stay) OVER so_far > 0 AS is_waiting,
            sum(step * is_off) OVER so_far > 0 AS is_off_duty,
            sum(step * is_occupied) OVER so_far > 0 AS is_hired
        FROM changes
        WINDOW so_far AS (PARTITION BY vehicle ORDER BY since ROWS UNBOUNDED PRECEDING)
    ), by_hour AS (
        SELECT *, unnest(range(floor(since)::INT, ceil(until)::INT)) AS hour
        FROM states WHERE spans > 0 AND NOT is_off_duty AND until > since
    )
    SELECT hour, is_waiting, is_hired,
        sum(least(until, hour + 1) - greatest(since, hour)) AS vehicle_hours
    FROM by_hour WHERE hour >= 0 AND hour < $hours GROUP BY ALL
"""


def utilisation_section(
    database: Any, with_eve: Any, date: datetime.date, timezone: str
) -> Section:
    """Sum up a date. `with_eve` also has the date before, whose last trips reach into this one."""
    (totals,) = database.sql(TOTALS).to_arrow_table().to_pylist()
    start_us = midnight_us(date, timezone)
    hours = math.ceil((midnight_us(date + DAY, timezone) - start_us) / US_PER_HOUR)
    starts = (utc_time(start_us + hour * US_PER_HOUR) for hour in range(hours))
    clocks = [f"{start.astimezone(ZoneInfo(timezone)):%H:%M}" for start in starts]

    spans = with_eve.sql(HOURLY, params={"midnight_s": start_us / US_PER_S, "hours": hours}).df()
    has_fares = _tells_fares(spans, totals["hired_s"])
    states = WITH_FARES if has_fares else WITHOUT_FARES
    is_hired = spans["is_hired"] & has_fares
    spans["state"] = np.select([is_hired, spans["is_waiting"]], ["hired", "waiting"], "driving")
    vehicles = spans.pivot_table("vehicle_hours", "hour", "state", "sum")
    vehicles = vehicles.reindex(index=range(hours), columns=list(states)).fillna(0.0)
    facts = totals | {"key": dict(states.values()), "has_fares": has_fares}
    return Section(facts, {"utilisation": _draw(vehicles, states, clocks)} if len(spans) else {})


def _tells_fares(spans: pd.DataFrame, days_hired_s: float | None) -> bool:
    hired_s = S_PER_HOUR * spans["vehicle_hours"][spans["is_hired"]].sum()
    return bool(0 < hired_s <= MOST_HIRED_VS_DAYS * (days_hired_s or math.inf))


def _draw(vehicles: pd.DataFrame, states: dict[str, tuple[str, str]], clocks: list[str]) -> Drawing:
    drawn = charts.day_chart(clocks, "vehicles")
    bars = vehicles.round(2).to_dict("list") | {"x": np.arange(len(clocks)) + 0.5}
    colours = [colour for _, colour in states.values()]
    drawn.vbar_stack(list(states), x="x", width=0.85, color=colours, source=bars)
    tips = []
    for hour, own in vehicles.iterrows():
        lines = [f"The hour from {clocks[hour]}: {own.sum():,.1f} vehicles at work"]
        for state, (label, _) in states.items() if own.sum() else ():
            lines.append(f"{label}: {own[state]:,.1f} ({wording.percent(own[state] / own.sum())})")
        tips.append(Tip(hour + 0.5, None, "\n".join(lines)))
    return Drawing(drawn, tips)
