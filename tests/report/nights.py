"""A warehouse of simulated nights, written by the job's own writer but without Spark."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
import yaml

import trajlib
from trajlib.cli import main
from trajlib.core import tables
from trajlib.core.clocks import DAY
from trajlib.fleet.map_issues.issue import LEAST_VEHICLES
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib.simulate.shifts import as_shifts
from trajlib.warehouse.checks.departures import departures
from trajlib.warehouse.data_files import Destination
from trajlib.warehouse.writer import Writer

MARKUP = "</script><img src=x onerror=\"document.title='run'\">$$x$${{7*7}}"
SECRET = "009007199254740993"  # In every trip's and vehicle's id.
RANK = (-29.9895, 40.0081)
HOME = (-30.0176, 40.0108)
ISSUE = (-30.01234, 40.00679)
REJECTED = {"parked": 40, "clashing_time": 7, "jump": 3}
MORNING_KM_PER_H = {8: 6, 9: 12}
UNDATED = {"malformed_row": 2}
BAD_ROW = (
    f"9 of 90 fixes are rejected as unreadable_id, such as {SECRET + ' -30.01 40.02'!r}. {MARKUP}"
)


class Warehouse:
    """Each kind of night is a city of its own, so that all can have the same rows."""

    def __init__(self, folder, date):
        self.folder = folder
        self.date = date

    def write(self, name, rows_by_table, runs, network=None, date=None):
        date = date or self.date
        destination = Destination(str(self.folder / "warehouse"), name, f"run-{date}")
        writer = Writer(destination)
        constants = {"city": name, "network_id": network and network.network_id}
        for table, rows in rows_by_table.items():
            rows = rows.assign(**constants)
            schema = [field for field in tables.WAREHOUSE[table].schema if field.name != "date"]
            columns = {
                field.name: pa.array(rows.get(field.name, [None] * len(rows)), field.type)
                for field in schema
            }
            is_dated = rows["time"].notna().to_numpy() if table == "rejects" else True
            is_dated = np.broadcast_to(is_dated, len(rows))
            files = [
                destination.write(table, filed, pa.table(columns).filter(is_filed))
                for filed, is_filed in ((date, is_dated), (None, ~is_dated))
                if is_filed.any()
            ]
            writer.replace_dates(table, files, lambda: [date])
        writer.add_network(network)
        writer.record([run | constants for run in runs])

    def report(self, name, *options):
        """Run the command, and give the page's file."""
        feed = {"path": "feed/{date}", "columns": {"vehicle": "v", "time": "t"}}
        feed["columns"] |= {"lon": "x", "lat": "y"}
        settings = {"city": name, "timezone": city.TIMEZONE, "warehouse": "warehouse", "feed": feed}
        config = self.folder / "city.yaml"
        config.write_text(yaml.safe_dump(settings))
        page = self.folder / f"page-{len(list(self.folder.glob('*.html')))}.html"
        dated = ["--config", str(config), "--date", str(self.date)]
        assert main(["report", *dated, "--output", str(page), *options]) == 0
        return page


def run_row(date, **changes):
    ended = datetime.datetime.combine(date + DAY, datetime.time(3), datetime.UTC)
    row = dict.fromkeys(tables.RUNS.names) | {
        **dict.fromkeys(("started_at", "write_started_at", "finished_at"), ended),
        **{"run_id": f"run-{date}", "date": date, "status": "succeeded"},
        **{"fixes_read": 1000, "fixes_used": 1000, "fixes_rejected": 0, "fixes_undated": 0},
        **{"trips": 60, "points": 2000, "model": "hmm", "model_version": "hmm@0.1.0"},
    }
    return row | changes


def failed_row(date, error, **changes):
    return run_row(date, status="failed", write_started_at=None, error=error, **changes)


def roads_with_a_hole(edges):
    """Some trips leave this map, and every street's name has markup."""
    lines = edges.query("not wrong_way")[["edge_id", "u", "v", "name", "highway", "geometry"]]
    (west, east), (south, north) = city.to_degrees(np.array([-450, 450]), np.array([300, 800]))
    lines = lines[~lines.intersects(shapely.box(west, south, east, north))]
    return trajlib.read_roads(lines.assign(name=lines["name"] + " é" + MARKUP, oneway=True))


def recovered_tables(truth, roads, date):
    fixes = observe(as_shifts(truth), every_s=30).drop(columns="trip_id")
    fixes["vehicle_id"] = SECRET + fixes["vehicle_id"]
    result = trajlib.recover(fixes, roads, model="hmm", timezone=city.TIMEZONE)
    names = ("points", "trips", "edge_speeds", "stays", "vehicle_days")
    found = {name: getattr(result, name) for name in names}
    found["edge_speeds"] = busier(found["edge_speeds"])
    noon = pd.Timestamp(f"{date} 12:00", tz="UTC")
    # The rank is shared. At the home one vehicle stands for hours, and two others stop briefly.
    minutes = [(RANK, 90)] * (LEAST_VEHICLES + 1) + [(HOME, 600), (HOME, 3), (HOME, 3)]
    zones = {RANK: f"Airport {MARKUP}", HOME: "Suburb"}
    waits = [
        stay(f"{SECRET}-{number}", noon, length, place, zone=zones[place])
        for number, (place, length) in enumerate(minutes)
    ]
    found["stays"] = pd.concat([found["stays"], pd.DataFrame(waits)], ignore_index=True)
    reasons = pd.Series(REJECTED | UNDATED)
    reasons = pd.Series(reasons.index.repeat(reasons))
    found["rejects"] = pd.DataFrame({"reason": reasons, "vehicle_id": SECRET, "filed_date": date})
    found["rejects"]["time"] = pd.Series(noon, reasons.index).mask(reasons.isin(UNDATED))
    line = shapely.LineString(np.add(ISSUE, [[-0.0005, 0], [0.0005, 0]])).wkb
    found["map_issues"] = pd.DataFrame(
        {"kind": ["wrong_way", "missing_road"], "name": [MARKUP, None], "trips": [9, 5]}
        | {"vehicles": [4, 3], "lon": [ISSUE[0], -29.99], "lat": [ISSUE[1], 39.99]}
    ).assign(geometry=line)
    return found


def busier(speeds):
    """Give a small fleet a large one's traffic, and its busiest edge a slow morning."""
    passes = speeds.groupby("edge_id")["traversals"].transform("sum")
    sums = ["traversals", "timed_traversals", "length_m", "duration_s"]
    speeds[sums] *= 10
    busiest = speeds["edge_id"][passes.idxmax()]
    morning = pd.DataFrame({"edge_id": busiest, "hour": list(MORNING_KM_PER_H)})
    morning[["traversals", "timed_traversals", "length_m", "inferred_share"]] = 50, 50, 5000.0, 0.0
    morning["duration_s"] = 3.6 * morning["length_m"] / morning["hour"].map(MORNING_KM_PER_H)
    is_replaced = (speeds["edge_id"] == busiest) & speeds["hour"].isin(MORNING_KM_PER_H)
    return pd.concat([speeds[~is_replaced], morning], ignore_index=True)


def bare_tables(truth):
    """Recover a night with no map, no vehicles and no `occupied`."""
    fixes = observe(truth, every_s=60).drop(columns="vehicle_id")
    result = trajlib.recover(
        fixes.assign(trip_id=SECRET + fixes["trip_id"]), timezone=city.TIMEZONE
    )
    return {name: getattr(result, name) for name in ("points", "trips", "stays")}


def stay(vehicle_id, start, minutes, place=RANK, **columns):
    ends = {"start_time": start, "end_time": start + pd.Timedelta(minutes=minutes)}
    ends |= dict(zip(("lon", "lat"), place, strict=True))
    return {"vehicle_id": vehicle_id, "duration_s": 60.0 * minutes, **ends, **columns}


def write_three_nights(warehouse, found, roads, bare):
    """Write the cities `good`, `warned` and `failed`, each with a week of good nights before."""
    date = warehouse.date
    used = int(found["points"]["observed"].sum())
    rejected = len(found["rejects"])
    figures = {
        **{"fixes_read": used + rejected, "fixes_used": used, "fixes_rejected": rejected},
        **{"fixes_undated": sum(UNDATED.values()), "vehicles": len(found["vehicle_days"])},
        **{"trips": len(found["trips"]), "points": len(found["points"]), "matched_share": 0.97},
        **{"median_snap_m": 5.0, "mean_snap_m": 5.2, "median_interval_s": 30.0},
        **{"holdout_fixes": 400, "holdout_error_m": 21.0, "holdout_vs_linear": 0.45},
        "holdout_within_radius90": 0.9,
    }
    week = [run_row(date - days * DAY, **figures) for days in range(7, 0, -1)]
    warehouse.write("good", found, [*week, run_row(date, **figures)], roads)

    unmatched = dict.fromkeys(("median_snap_m", "mean_snap_m", "vehicles"))
    figures |= unmatched | {"fixes_read": used, "fixes_rejected": 0, "fixes_undated": 0}
    week = [night | figures for night in week]
    warned = run_row(date, **figures | {"median_interval_s": 60.0})
    warned["warning"] = " ".join([BAD_ROW, *departures(warned, {r["date"]: r for r in week})])
    warehouse.write("warned", bare, [*week, warned])

    error = f"Cannot read {warehouse.folder}/feed/{date}/{SECRET}.csv. It is corrupt. {MARKUP}"
    nothing = dict.fromkeys(("fixes_read", "fixes_used", "trips", "points"), 0)
    warehouse.write("failed", {}, [*week, failed_row(date, error, **nothing)])
