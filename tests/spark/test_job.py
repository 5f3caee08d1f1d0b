import re
import shlex
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from pyspark.sql.pandas.types import from_arrow_schema

from tests.spark.job import drive
from trajlib.core import tables
from trajlib.core.errors import TrajlibError
from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel
from trajlib.simulate import city
from trajlib.simulate.receiver import observe
from trajlib.spark.session import install, progress

DATE = "2025-06-01"
EAST = [(x, 0) for x in range(-1500, 2000, 500)]


def boxes(*corners_m):
    shapes = [
        shapely.box(*city.to_degrees(w, s), *city.to_degrees(e, n)) for w, s, e, n in corners_m
    ]
    return gpd.GeoDataFrame(geometry=shapes, crs=4326)


def test_sedona_applies_the_service_area_and_the_zones(job):
    boxes((-1200, -99, 200, 99), (-200, -99, 1200, 99)).to_crs(3857).to_file(
        job.folder / "area.shp"
    )
    zones = boxes((-1100, -99, 0, 99), (-1100, -99, -900, 99)).assign(Parish=["West", "Old Town"])
    zones.to_file(job.folder / "zones.gpkg")
    job.write(
        pd.concat([drive(DATE, EAST), drive(DATE, EAST[1:3], trip_id="u"), drive(DATE, [(0, 1e8)])])
    )
    area = f"service_area.path=file://{job.folder}/area.shp"
    assert job.run(DATE, area, "zones={path: zones.gpkg, name: parish}") == 0
    trips = job.read("trips").sort_values("trip_id")
    assert trips[["fixes", "start_zone", "end_zone"]].fillna("none").to_numpy().tolist() == [
        [5, "Old Town", "none"],
        [2, "Old Town", "West"],
    ]
    assert sorted(job.read("rejects").reason) == [
        "impossible_position",
        "outside_area",
        "outside_area",
    ]


def test_kept_columns_keep_their_types_and_the_catalog_names_the_tables(job, spark, capsys):
    fixes = drive(DATE, EAST).assign(fare=7.5, booking=2**62 + 1)
    job.settings |= {"catalog": "taxis", "spark": {"spark.sql.warehouse.dir": str(job.folder)}}
    job.settings["feed"] |= {"path": "feed.*", "keep": ["fare", "booking"]}
    fixes.to_parquet(job.folder / "feed.parquet")
    spark.sql(f"CREATE SCHEMA taxis LOCATION '{job.folder}/schema'")
    assert job.run(DATE, "roads=") == 0
    assert tuple(spark.sql("SELECT fare, booking, model FROM taxis.trips").head()) == (
        7.5,
        2**62 + 1,
        "linear",
    )

    fixes.assign(fare="cash").to_parquet(job.folder / "feed.parquet")
    assert job.run(DATE) == 1
    assert "fare is string in this feed but double" in capsys.readouterr().err
    assert [commit["operation"] for commit in job.delta("points").history()].count("WRITE") == 1


PLUG_IN = """
from trajlib.recovery.baselines import Hmm

class Fussy(Hmm):
    is_trained = True

    def recover(self, trips, queries, context):
        if "bad" in context["mood"]:
            raise ValueError("cannot bear it")
        return super().recover(trips, queries, context)
"""


def test_a_users_trained_model_runs_in_the_pandas_udf_and_may_fail_on_one_trip(
    job, spark, day, truth, monkeypatch, capsys
):
    job.write("Name: fussy\nVersion: 1", "plug/fussy-1.dist-info/METADATA")
    job.write("[trajlib.models]\nfussy = fussy:Fussy", "plug/fussy-1.dist-info/entry_points.txt")
    job.write(PLUG_IN, "plug/fussy.py")
    monkeypatch.syspath_prepend(job.folder / "plug")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(job.folder / "plug"))
    fixes = observe(truth, every_s=60)
    is_bad = fixes.trip_id == fixes.trip_id[0]
    job.write(fixes.assign(mood=is_bad.map({True: "bad", False: "good"})))
    job.settings["feed"]["keep"] = ["mood"]
    job.settings["model_store"] = "trained"
    Store(str(job.folder / "trained")).add(StoredModel({"model": "fussy", "needs_roads": True}, {}))
    assert job.run(day, "model=fussy") == job.run(day, "warehouse=hmm") == 0

    assert job.read("trips").query("status == 'model_failed'").mood.tolist() == ["bad"]
    found, expected = (
        job.read("points", name).sort_values(["trip_id", "time"]).drop(columns="radius90_m")
        for name in ("warehouse", "hmm")
    )
    is_other = (found.trip_id != fixes.trip_id[0]).to_numpy()
    assert found[is_other].to_csv(index=False) == expected[is_other].to_csv(index=False)

    job.write(fixes.assign(mood="bad"))
    assert job.run(day, "model=fussy") == 1
    assert "cannot bear it" in capsys.readouterr().err


def test_tables_of_the_first_format_still_fit():
    """Columns may be added, since writes merge schemas, but none of these may go or change."""
    for line in (Path(__file__).parent / "format-1.txt").read_text().splitlines():
        table, *columns = line.split()
        today = from_arrow_schema(getattr(tables, table.upper()))
        assert set(columns) <= {field.simpleString() for field in today}


def test_missing_java_names_the_command(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(TrajlibError, match="apt-get install"):
        install.find_java()


@pytest.mark.parametrize("release", ["1.8.0_402", "17.0.15", "21"])
def test_an_older_java_gets_one_message(monkeypatch, tmp_path, release):
    java = tmp_path / "bin/java"
    java.parent.mkdir()
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{release}\"' >&2")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(TrajlibError, match=r"is too old\. trajlib needs Java 25"):
        install.find_java()


def test_the_jars_are_built_for_the_installed_spark_and_delta():
    spark_line = version("pyspark").rpartition(".")[0]
    pinned = {jar.artifact: jar.version for jar in install.pinned_jars()}
    assert pinned[f"delta-spark_{spark_line}_2.13"] == version("delta-spark")


def test_missing_jars_name_the_command(job, monkeypatch):
    home = job.folder / "spark"
    (home / "jars").mkdir(parents=True)
    (home / "bin").symlink_to(install.PIP_SPARK_HOME / "bin")
    for jar in (install.PIP_SPARK_HOME / "jars").iterdir():
        if "delta-storage" not in jar.name:
            (home / "jars" / jar.name).symlink_to(jar)
    monkeypatch.setenv("SPARK_HOME", str(home))
    config = Path(__file__).parents[2] / "conf/porto.yaml"
    done = subprocess.run(
        [sys.executable, "-m", "trajlib", "prepare", "--config", config],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert f"Run: trajlib setup --jars-into {home}/jars" in done.stderr
    assert "Traceback" not in done.stderr


def test_jars_come_from_a_mirror_and_must_match_their_checksums(tmp_path):
    for jar in install.pinned_jars():
        folder = tmp_path.joinpath("mirror", *jar.group.split("."), jar.artifact, jar.version)
        folder.mkdir(parents=True)
        (folder / jar.file_name).symlink_to(install.PIP_SPARK_HOME / "jars" / jar.file_name)
    mirror = (tmp_path / "mirror").as_uri()
    install.install_jars(tmp_path / "jars", maven_mirror=mirror)
    assert len(list((tmp_path / "jars").iterdir())) == 7

    for copy in (folder / jar.file_name, tmp_path / "jars" / jar.file_name):
        copy.unlink()
        copy.write_text("tampered")
    with pytest.raises(TrajlibError, match="did not download intact"):
        install.install_jars(tmp_path / "jars", maven_mirror=mirror)


def test_a_users_own_spark_defaults_are_left_alone(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.driver.memory 9g")
    install.install_defaults(tmp_path)
    assert (tmp_path / "spark-defaults.conf").read_text() == "spark.driver.memory 9g"
    assert (tmp_path / "log4j2.properties").exists()


def test_java_accepts_the_class_archive_that_set_up_made():
    defaults = (install.PIP_SPARK_HOME / "conf/spark-defaults.conf").read_text()
    options, jars = (re.search(rf"{key} +(.*)", defaults)[1] for key in ("Options", "ClassPath"))
    command = [install.find_java(), "-Xshare:on", *shlex.split(options), "-cp", jars, "-version"]
    assert "sharing" in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_a_long_stage_shows_its_progress(spark, caplog, monkeypatch):
    monkeypatch.setattr(progress, "EVERY_S", 0.05)
    with caplog.at_level("INFO", "trajlib"), progress.shown(spark):
        spark.sparkContext.parallelize([0.4] * 6, 6).foreach(time.sleep)
    assert re.search(r"[1-5] of 6 tasks done", caplog.text)
