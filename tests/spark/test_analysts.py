"""One night, as analysts meet it: views, exports and conversions."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely

import trajlib
from tests.spark.job import Job, drive
from trajlib.cli import main
from trajlib.cli.arguments import EXPORTED
from trajlib.core import tables
from trajlib.simulate import city
from trajlib.simulate.receiver import dirty_csv, observe
from trajlib.spark.stages import night as night_stage
from trajlib.warehouse import export

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">$$x$${{7*7}}"
LONG_ID = "009007199254740993"


@pytest.fixture(scope="module")
def night(spark, tmp_path_factory, edges, truth, day):
    job = Job(tmp_path_factory.mktemp("night"), roads={"path": "roads.parquet"})
    lines = edges.query("not wrong_way")[["edge_id", "u", "v", "highway", "geometry"]]
    # The map has the busiest one-way streets backwards, so that there are `map_issues`.
    one_way = edges.osm_way_id.isin(edges.osm_way_id[edges.wrong_way]) & ~edges.wrong_way
    trips = truth[truth.edge_id.isin(edges.edge_id[one_way])].groupby("edge_id").trip_id.nunique()
    is_reversed = lines.edge_id.isin(trips.nlargest(12).index)
    lines.loc[is_reversed, ["u", "v"]] = lines.loc[is_reversed, ["v", "u"]].to_numpy()
    lines.loc[is_reversed, "geometry"] = lines.geometry[is_reversed].reverse()
    lines.assign(name=HOSTILE, oneway=True).to_parquet(job.folder / "roads.parquet")
    fixes = observe(truth, every_s=20)
    fixes = fixes.assign(trip_id=HOSTILE + fixes.trip_id, vehicle_id=LONG_ID + fixes.vehicle_id)
    away = drive(f"{day} 12:00", [(x, 9000) for x in range(0, 900, 300)], vehicle_id=LONG_ID)
    job.fixes = pd.concat([fixes, away.assign(time=away.time.dt.tz_convert("UTC"))])
    job.write(dirty_csv(job.fixes, dirty_share=0.03))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(night_stage, "BYTES_FOR_THE_DRIVER", 0)
        assert job.run(day, "partitions=3") == 0
    job.config, job.options = job.folder / "city.yaml", job.arguments(day)[:4]
    return job


@pytest.mark.parametrize(
    ("table", "key"), [("edge_speeds", ["edge_id", "hour"]), ("map_issues", ["lon", "lat"])]
)
def test_the_jobs_summed_tables_are_pythons(night, table, key):
    roads = trajlib.read_roads(night.folder / "roads.parquet")
    seen = (
        night.read("points")
        .query("observed")
        .assign(lon=lambda p: p.raw_lon, lat=lambda p: p.raw_lat)
        .drop(columns=["speed_mps", "heading_deg"])
    )
    result = trajlib.recover(seen, roads, timezone=city.TIMEZONE)
    expected = getattr(result, table).drop(columns="date")
    found = night.read(table)[expected.columns].astype(expected.dtypes)
    found, expected = (rows.sort_values(key, ignore_index=True) for rows in (found, expected))
    assert len(found) > 0
    assert night.read("edge_speeds").traversals.sum() == len(night.read("traversals")) > 1000
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_tables_and_columns_carry_comments_and_the_docs_have_them(night):
    docs = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    shared, *sections = docs.split("\n## ")
    described = {re.match(r"`?(\w+)", text)[1]: shared + text for text in sections}
    for name, table in tables.WAREHOUSE.items():
        stored = night.delta(name)
        assert stored.metadata().description == table.comment
        assert all(field.metadata["comment"] for field in stored.schema().fields)
        assert [
            column for column in table.schema.names if f"`{column}`" not in described[name]
        ] == []
        assert (stored.protocol().min_reader_version, stored.protocol().min_writer_version) == (
            1,
            2,
        )


def test_sedona_has_the_views_with_real_geometry(night, day):
    sedona = trajlib.open_sedona(night.config)
    trips = sedona.sql(
        "SELECT length_m, ST_Length(ST_ToGeography(geometry)) AS drawn_m FROM trips"
    ).to_pandas()
    np.testing.assert_allclose(trips.drawn_m, trips.length_m, rtol=0.02, atol=10)
    furthest, name = (
        sedona.sql("""
        SELECT max(ST_Distance(p.geometry, s.geometry)), max(name)
        FROM points p JOIN edge_speeds s USING (network_id, edge_id)
    """)
        .to_pandas()
        .iloc[0]
    )
    assert (furthest < 1e-7, name) == (True, HOSTILE)
    for table in tables.WAREHOUSE:
        assert sedona.view(table).count() == len(night.read(table))
    assert sedona.view("trips").to_pandas().crs.equals(4326, ignore_axis_order=True)
    other_date = sedona.sql("SELECT * FROM points WHERE date = '2001-01-01'")
    assert ".parquet" not in other_date.explain().to_pandas().plan.iloc[-1]
    assert trajlib.open_sedona(night.config, date="2001-01-01").view("points").count() == 0


def test_spark_has_the_views_with_geometry_as_wkb(night):
    spark = trajlib.open_warehouse(night.config)
    points = spark.sql("SELECT lon, geometry FROM points").toPandas()
    assert shapely.get_x(shapely.from_wkb(points.geometry)).tolist() == points.lon.tolist()
    assert len(points) == len(night.read("points"))
    name, line = spark.sql("SELECT name, geometry FROM edge_speeds").head()
    assert (name, shapely.from_wkb(bytes(line)).geom_type) == (HOSTILE, "LineString")


@pytest.mark.parametrize("opener", ["open_sedona", "open_warehouse"])
def test_a_folder_with_no_tables_is_refused(night, opener):
    with pytest.raises(trajlib.DataError, match="no tables"):
        getattr(trajlib, opener)(night.folder / "feed")


@pytest.mark.parametrize("ending", ["parquet", "geojson"])
@pytest.mark.parametrize("table", [name for name in EXPORTED if name != "vehicle_days"])
def test_an_export_holds_the_tables_rows(night, tmp_path, table, ending):
    file = tmp_path / f"out.{ending}"
    assert main(["export", *night.options, "--table", table, "--output", str(file)]) == 0
    shapes = gpd.read_parquet(file) if ending == "parquet" else gpd.read_file(file)
    assert shapes.crs.equals(4326, ignore_axis_order=True)
    assert shapely.box(-30.1, 39.9, -29.9, 40.1).contains(shapes.geometry).all()
    # GeoPandas guesses at types, so take the values from the file itself.
    if ending == "parquet":
        rows = pq.read_table(file).to_pylist()
    else:
        rows = [feature["properties"] for feature in json.loads(file.read_text())["features"]]
    stored = night.read(table)
    assert set(stored) <= set(shapes)
    for column in {"trip_id", "vehicle_id", "edge_id", "name"} & set(stored):
        assert Counter(row[column] for row in rows if row[column] is not None) == Counter(
            stored[column].dropna()
        )
    assert list(tmp_path.iterdir()) == [file]


def test_vehicle_days_are_exported_with_no_geometry(night, tmp_path):
    file = tmp_path / "days.parquet"
    assert main(["export", *night.options, "--table", "vehicle_days", "--output", str(file)]) == 0
    assert sorted(pd.read_parquet(file).driving_s) == sorted(night.read("vehicle_days").driving_s)


def test_an_export_that_cannot_be_made_says_why(night, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(export, "MOST_GEOJSON_ROWS", 10)
    for options, status, message in [
        (["-o", f"{tmp_path}/a.shp"], 2, "must end in"),
        (["-o", f"{tmp_path}/a.geojson"], 2, "GeoJSON may have 10"),
        (["-o", f"{tmp_path}/a.parquet", "--date", "2001-01-01"], 1, "no trips"),
        (["-o", f"{tmp_path}/absent/a.parquet"], 1, "Cannot write"),
    ]:
        assert main(["export", *night.options, *options]) == status
        assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_rows_convert_to_geopandas_and_movingpandas(night, day):
    points = trajlib.read_table(night.config, "points", date=day)
    assert points.edge_id.dtype == "Int64"
    assert trajlib.read_table(night.config, "points", date="2001-01-01").empty
    assert trajlib.to_geopandas(points).geometry.x.tolist() == points.lon.tolist()
    trips = trajlib.to_geopandas(trajlib.read_table(night.folder / "warehouse", "trips"))
    assert set(trips.geom_type) == {"LineString"}

    one = night.fixes[night.fixes.trip_id == "t"]
    result = trajlib.recover(pd.concat([one, one.assign(vehicle_id="other")]))
    assert len(result.to_geopandas()) == 2
    moving = result.to_movingpandas().trajectories
    assert [trip.get_length() for trip in moving] == pytest.approx([600, 600], abs=2)
    assert moving[0].get_start_time() == one.time.min().tz_localize(None)


def test_the_api_imports_neither_spark_nor_torch_until_it_needs_them(night):
    program = f"""if True:
        import sys, trajlib
        assert not {{"numba", "pandas"}} & sys.modules.keys()
        fixes = trajlib.read_table({str(night.config)!r}, "points")
        roads = trajlib.read_roads({str(night.folder / "roads.parquet")!r})
        trajlib.match(fixes[:99], roads).to_geopandas()
        assert not {{"pyspark", "torch", "bokeh", "sedonadb"}} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    assert all(getattr(trajlib, name).__doc__ for name in trajlib.__all__)
