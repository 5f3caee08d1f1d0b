"""Trials with real processes, too slow for the default tests. Run them with `pytest trials`."""

import datetime
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from tests.spark.job import Job
from trajlib.simulate.scenario import write_scenario

DATE = datetime.date(2025, 6, 20)
JOBS = Path(__file__).parents[1] / "jobs"
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(is_ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def start(arguments, *spark_options, job="recover_city", **environment):
    command = ["spark-submit", *spark_options, JOBS / f"{job}.py", *arguments]
    return subprocess.Popen(
        command, env=os.environ | environment, start_new_session=True, **CAPTURED
    )


def finish(process, status=0):
    printed = process.communicate()[0]
    assert process.returncode == status, printed[-3000:]
    return printed


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """A simulated fleet, with a clean local run of `hmm` in `clean`."""
    job = Job(tmp_path_factory.mktemp("fleet"))
    write_scenario(job.folder, DATE, taxis=20, trips_each=6, history_days=3)
    job.settings = yaml.safe_load((job.folder / "city.yaml").read_text()) | {"model": "hmm"}
    finish(start(job.arguments(DATE, "warehouse=clean")))
    return job
