"""Kills the driver with SIGKILL at each stage, and runs two drivers at once."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import trajlib
from tests.spark.job import DATA_TABLES, Job, drive
from trials.conftest import DATE, finish, start, wait_for


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def test_a_killed_driver_leaves_whole_days_and_the_truth_in_runs(fleet):
    shutil.copytree(fleet.folder / "clean", fleet.folder / "warehouse")
    clean, rerun = fleet.contents(), fleet.arguments(DATE, "step_s=5")
    for stage in ("Roads:", "Reading, cleaning and recovering"):
        process = start(rerun)
        assert any(stage in line for line in process.stdout)
        kill(process)
        assert fleet.is_whole(DATE)
        assert fleet.contents() == clean

    process, logs = start(rerun), [fleet.folder / f"warehouse/{t}/_delta_log" for t in DATA_TABLES]
    wait_for(fleet.stray_files)
    kill(process)
    assert fleet.is_whole(DATE)
    assert fleet.contents() == clean

    process = start(rerun)
    commits = [len(list(log.glob("*.json"))) for log in logs]
    wait_for(lambda: [len(list(log.glob("*.json"))) for log in logs] != commits)
    kill(process)
    assert not fleet.is_whole(DATE)
    with pytest.raises(trajlib.DataError, match=f"{DATE} is half written"):
        trajlib.read_table(fleet.folder / "city.yaml", "points")
    assert fleet.read("points").observed.sum() == fleet.read("trips").fixes.sum()

    finish(start(fleet.arguments(None, "--catch-up", until=DATE)))
    assert fleet.is_whole(DATE)
    assert fleet.contents() == clean


def test_two_drivers_on_one_date(fleet):
    arguments = fleet.arguments(DATE, "warehouse=twice")
    drivers = [start(arguments), start(arguments)]
    printed = [driver.communicate()[0] for driver in drivers]
    assert sorted(driver.returncode for driver in drivers) in ([0, 0], [0, 1]), printed
    assert fleet.contents("twice") == fleet.contents("clean")
    assert fleet.read("edges", "twice").edge_id.is_unique


def test_one_vehicle_with_a_million_fixes(fleet, tmp_path):
    job = Job(tmp_path, roads={"path": str(fleet.folder / "roads.osm.pbf")})
    seconds = np.arange(10**6) * 0.08
    to_and_fro = np.c_[1500 * np.sin(seconds / 150), 0 * seconds]
    job.write(
        pd.concat(
            [
                drive(f"{DATE} 00:10", to_and_fro, seconds),
                drive(f"{DATE} 09:00", [(0, 0), (0, 500)], trip_id="u"),
            ]
        )
    )
    finish(start(job.arguments(DATE)))
    assert sorted(job.read("trips").fixes) == [2, 10**6]
    assert job.read("points").observed.sum() == 10**6 + 2


def test_a_delta_feeds_deleted_rows_stay_deleted(tmp_path):
    """In a process of its own, since a night starts Delta's SQL only if it needs it."""
    job = Job(tmp_path)
    job.write(drive(f"{DATE} 09:00", [(0, 400 * i) for i in range(6)]), "fixes.csv")
    table = f"delta.`{tmp_path}/feed`"
    program = f"""if True:
        from trajlib.spark.session.start import start_spark
        spark = start_spark({{}})
        rows = spark.read.csv("{tmp_path}/fixes.csv", header=True).write.format("delta")
        rows.option("delta.enableDeletionVectors", True).save("{tmp_path}/feed")
        spark.sql("DELETE FROM {table} WHERE time LIKE '%09:05%'")
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    finish(start(job.arguments(DATE)))
    assert job.read("trips").fixes.tolist() == [5]
