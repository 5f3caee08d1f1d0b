"""What a report says and what it keeps back, with no browser."""

import datetime
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from deltalake import DeltaTable, write_deltalake

from tests.report import nights
from tests.report.nights import SECRET, failed_row, run_row, stay
from trajlib.cli import main
from trajlib.core import tables
from trajlib.core.clocks import DAY
from trajlib.core.reasons import REASON_NAMES
from trajlib.recovery.rows import STATUSES
from trajlib.report import streets, trimming, verdict, wording
from trajlib.report.privacy import Privacy
from trajlib.report.roads import read_roads
from trajlib.report.utilisation import utilisation_section
from trajlib.report.waiting import waiting_section

FORMAT_1 = Path(__file__).parents[1] / "spark/format-1.txt"


def codes_in_comment(schema, column):
    comment = schema.field(column).metadata[b"comment"].decode()
    return set(re.split(r",? or |, ", re.sub(r" \(.*|\.$", "", comment)))


def test_every_code_has_a_phrase():
    assert set(wording.REJECT_REASONS) == {*REASON_NAMES[1:], wording.NO_TIME}
    assert set(wording.TRIP_STATUSES) == set(STATUSES)
    assert set(wording.ISSUE_KINDS) == codes_in_comment(tables.MAP_ISSUES, "kind")
    assert set(wording.RUN_STATUSES) == codes_in_comment(tables.RUNS, "status")
    assert wording.phrase(wording.REJECT_REASONS, "of_a_later_release") == "Of a later release"
    assert "(a copy of another fix)." in wording.with_phrases("Most rejects are duplicate.")


@pytest.mark.parametrize("night", ["good", "warned", "failed"])
def test_a_report_holds_no_id_and_no_home(page_of, night):
    page = page_of(night).read_text()
    assert [
        text for text in (SECRET, "taxi-0", "Suburb", str(nights.HOME[0])) if text in page
    ] == []


def test_the_flag_shows_them(page_of):
    page = page_of("good", "--unredacted").read_text()
    assert len(re.findall(rf"Trip {SECRET}\S+ of vehicle {SECRET}taxi-\d+, from \d\d:", page)) == 6
    assert wording.coordinates(*nights.HOME, 4) in page
    assert f"{SECRET}.csv" in page_of("failed", "--unredacted").read_text()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("2 are rejected as jump, such as 'cab7 \\' 1'. Check.", "2 are rejected as jump. Check."),
        ('2 are rejected as jump, such as "cab\'7". Check.', "2 are rejected as jump. Check."),
        ("Cannot read /feed/cab7/1.csv. It is cut.", "Cannot read /feed/[hidden]. It is cut."),
        (
            "/feed/a has no column x; it has cab7, 8.6, 41.1. Check.",
            "/feed/[hidden] has no column x; its first line is a row of data. Check.",
        ),
        ("It has no column x; it has a, b. Set a pattern such as 'dd/MM'.", None),
    ],
)
def test_a_message_loses_its_rows_and_files(message, expected):
    assert Privacy().message(message, "/feed/*/{date}.csv") == (expected or message)


def track_along(corners):
    route = shapely.LineString(corners)
    xy = shapely.get_coordinates(route.interpolate(np.r_[0 : route.length : 50, route.length]))
    return trimming.lay_out(
        route, pd.DataFrame(np.c_[xy, xy], columns=["x", "y", *trimming.FIX_XY])
    )


def test_a_trip_that_passes_its_own_start_keeps_one_stretch():
    looping = track_along([(0, 0), (500, 0), (500, 50), (-2000, 50)])
    route, points = trimming.without_ends(looping, 200)
    assert route[[0, -1], 0] == pytest.approx([-200, -1790], abs=11)
    np.testing.assert_allclose(route[points["step"]], points[["x", "y"]], atol=11)
    assert trimming.without_ends(track_along([(0, 0), (390, 0)]), 200).points.empty


def database_of(**rows_by_table):
    database = duckdb.connect()
    for name, table in tables.WAREHOUSE.items():
        database.register(name, pa.Table.from_pylist(rows_by_table.get(name, []), table.schema))
    return database


@pytest.mark.parametrize(
    ("vehicles", "is_listed"),
    [("abc", True), ("aabb", False), ("aaaaabc", False), ([None] * 9, False), ([None] * 10, True)],
)
def test_a_waiting_place_must_be_shared(vehicles, is_listed):
    noon = pd.Timestamp("2025-06-02 12:00Z")
    stays = [
        stay(vehicle, noon, 30, trip_id=str(n), zone="z") for n, vehicle in enumerate(vehicles)
    ]
    stays += [stay(vehicle, noon, 400, zone="depot", off_duty=True) for vehicle in "xyz"]
    facts, _ = waiting_section(database_of(stays=stays), None, None, Privacy())
    assert len(facts["places"]) == len(facts["zones"]) == is_listed


def test_utilisation_counts_each_second_once_on_a_day_of_25_hours():
    midnight = pd.Timestamp("2025-10-26", tz="Europe/Lisbon")

    def span(from_minute, minutes, **columns):
        return stay("a", midnight + pd.Timedelta(minutes=from_minute), minutes, **columns)

    trips = [span(-10, 40, occupied=True), span(30, 60, occupied=False)]
    stays = [span(10, 5, occupied=True), span(45, 90, occupied=False)]
    stays.append(span(135, 300, off_duty=True))
    database = database_of(trips=trips, stays=stays)
    _, drawings = utilisation_section(database, database, midnight.date(), "Europe/Lisbon")
    figure, tips = drawings["utilisation"]
    bars = figure.renderers[0].data_source.data
    assert [bars[state][:3] for state in ("hired", "driving", "waiting")] == [
        *([0.5, 0, 0], [0.25, 0, 0], [0.25, 1, 0.25])
    ]
    assert len(tips) == 25
    assert all("from 01:00" in tip.text for tip in tips[1:3])


def test_an_edge_that_few_drove_has_no_speeds(edges):
    rows = edges.iloc[:2].to_wkb().assign(network_id="n").to_dict("records")
    counts = [
        {"edge_id": row["edge_id"], "traversals": n} for row, n in zip(rows, (2, 3), strict=True)
    ]
    roads = read_roads(database_of(edges=rows, edge_speeds=counts), "n", Privacy().least_passes)
    assert roads.driven["edge_id"].tolist() == [rows[1]["edge_id"]]


def test_a_diagonal_street_has_two_directions():
    corners = [(0, 0), (100, 80), (180, 190), (290, 260)]
    lines = [shapely.LineString(corners[n : n + 2]) for n in range(3)]
    edges = pd.DataFrame({"line": [*lines, *shapely.reverse(lines)], "name": "High Street"})
    edges[["way", "length_m", "passes"]] = 1, 100.0, 5
    gathered = streets.gather_streets(edges, streets.Totals._make(np.ones((5, 6, 25))))
    headings = gathered.facts["heading"][gathered.of_edge]
    assert headings.tolist() == ["north-east"] * 3 + ["south-west"] * 3


DATE = datetime.date(2025, 6, 3)
LATER = run_row(DATE + DAY)["started_at"]
WEEK = [run_row(DATE - days * DAY, vehicles=100) for days in range(1, 8)]


@pytest.mark.parametrize(
    ("runs", "grade", "reason"),
    [
        ([run_row(DATE)], verdict.GOOD, "too few earlier nights"),
        ([run_row(DATE, provisional=True)], verdict.GOOD, "provisional"),
        ([*WEEK, run_row(DATE, vehicles=50)], verdict.WARNED, "number of vehicles is 50"),
        ([run_row(DATE, status="running")], verdict.HALF_WRITTEN, "still going"),
        (
            [run_row(DATE), failed_row(DATE, "Cut short.", run_id="2", started_at=LATER)],
            verdict.WARNED,
            "left this date as it was. Cut short.",
        ),
    ],
)
def test_a_nights_grade(runs, grade, reason):
    facts, _ = verdict.verdict_section(DATE, [run | {"city": "a"} for run in runs], str)
    assert facts["grade"] == grade
    assert reason in " ".join(facts["reasons"])


def test_a_warehouse_of_the_first_format_has_a_report(warehouse, tmp_path):
    for table, *columns in map(str.split, FORMAT_1.read_text().splitlines()):
        if table == "traversals":  # The report does not read it.
            continue
        rows = DeltaTable(warehouse.folder / "warehouse" / table).to_pyarrow_dataset().to_table()
        rows = rows.select([column.partition(":")[0] for column in columns])
        partitions = ["city", "date"] if tables.WAREHOUSE[table].is_partitioned else None
        write_deltalake(tmp_path / "warehouse" / table, rows, partition_by=partitions)
    page = nights.Warehouse(tmp_path, warehouse.date).report("good").read_text()
    assert "A good night" in page
    assert page.count("an earlier release wrote it") == 2
    assert 'data-figure="trip_6"' in page


def test_a_night_on_which_every_vehicle_stood_has_a_report(patchy_roads, tmp_path, day):
    warehouse = nights.Warehouse(tmp_path, day)
    run = run_row(day, fixes_used=0, fixes_rejected=1000, trips=0, points=0)
    warehouse.write("parked", {}, [run], patchy_roads)
    assert "No trip is of a length to show" in warehouse.report("parked").read_text()


def test_a_report_needs_a_run(warehouse, page_of, day, capsys):
    page_of("failed")
    options = ["--config", str(warehouse.folder / "city.yaml"), "--date", "2001-01-01"]
    assert main(["report", *options]) == 1
    assert f"Its runs are from {day - 7 * DAY} to {day}" in capsys.readouterr().err
