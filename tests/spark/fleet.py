"""A simulated fleet with a history and a trained model, on a map that lacks a bridge."""

import datetime
import os
import subprocess
import sys

import yaml

import trajlib
from tests.drawing import without_ways
from tests.spark.job import Job
from trajlib.cli import main
from trajlib.config.file import load_config
from trajlib.learning.prepared import History
from trajlib.learning.store import Store
from trajlib.simulate import city
from trajlib.simulate.scenario import write_scenario

DATE = datetime.date(2025, 6, 20)


def trained_fleet(folder):
    """Prepared with Spark, then trained in a process that has no Java."""
    job = Job(folder)
    job.truth = write_scenario(job.folder, DATE, taxis=40, trips_each=10, history_days=8)
    job.config = str(job.folder / "city.yaml")
    job.settings = yaml.safe_load((job.folder / "city.yaml").read_text())
    edges = trajlib.edges_frame(trajlib.read_roads(job.folder / "roads.osm.pbf")).set_index(
        "edge_id"
    )
    river_lat = city.to_degrees(0, -3.5 * city.BLOCK_M)[1]
    bridges = edges[(edges.name == "Hill 18 Avenue") & (edges.bounds.miny < river_lat)].nlargest(
        2, "u"
    )
    gone = set(bridges.osm_way_id)
    job.roads = without_ways(
        job.folder / "roads.osm.pbf", job.folder / "map.osm.pbf", gone.__contains__
    )
    job.settings["roads"]["path"] = "map.osm.pbf"
    job.write(yaml.safe_dump(job.settings), "city.yaml")
    assert main(["prepare", "--config", job.config]) == 0
    no_java = os.environ | {"PATH": "", "JAVA_HOME": str(job.folder)}
    train = ["train", "--config", job.config, "--model", "routetiming", "--minutes", "0.4"]
    subprocess.run([sys.executable, "-m", "trajlib", *train], env=no_java, check=True)
    job.store = Store(str(job.folder / "trained"))
    return job


def history(fleet, *overrides):
    return History.open(load_config(fleet.folder / "city.yaml", overrides), fleet.roads)


def recover(fleet, fixes, roads=None, model="routetiming@1"):
    options = {"model": model, "model_store": fleet.store.location, "timezone": city.TIMEZONE}
    return trajlib.recover(fixes, roads or fleet.roads, **options)
