"""A standalone master with two workers on loopback, each of which claims to have a GPU."""

import json
import os
import subprocess

import pytest

from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel
from trials.conftest import DATE, JOBS, finish, free_port, is_open, start, wait_for

PLUG_IN = """
import os, pathlib, psutil
from trajlib.recovery.baselines import Hmm

class Probe(Hmm):
    is_trained = True

    def recover(self, trips, queries, context):
        try:
            pathlib.Path(__file__).with_name("kill").unlink()
        except FileNotFoundError:
            if (fault := pathlib.Path(__file__).with_name("device")).exists():
                fault.unlink(missing_ok=True)
                raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
            return super().recover(trips, queries, context)
        next(p for p in psutil.Process().parents() if p.name() == "java").kill()
        os._exit(1)
"""
GPU_KEY = "spark.worker.resource.gpu"
GPUS = ("--conf", "spark.executor.resource.gpu.amount=1")


@pytest.fixture(scope="module")
def submit(fleet):
    fleet.write("Name: probe\nVersion: 1", "plug/probe-1.dist-info/METADATA")
    fleet.write("[trajlib.models]\nprobe = probe:Probe", "plug/probe-1.dist-info/entry_points.txt")
    fleet.write(PLUG_IN, "plug/probe.py")
    Store(str(fleet.folder / "trained")).add(
        StoredModel({"model": "probe", "needs_roads": True}, {})
    )
    port = free_port()
    environment = {"PYTHONPATH": str(fleet.folder / "plug"), "SPARK_LOCAL_IP": "127.0.0.1"}
    master = f"spark://127.0.0.1:{port}"

    def daemon(kind, *options):
        command = ["spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1"]
        command += ["--webui-port", "0", *map(str, options)]
        return subprocess.Popen(command, env=os.environ | environment)

    daemons = [
        daemon(
            "master.Master",
            "--port",
            port,
            "--properties-file",
            fleet.write("spark.master.rest.enabled false", "master.conf"),
        )
    ]
    wait_for(lambda: is_open(port))
    for card in "01":
        found = json.dumps({"name": "gpu", "addresses": [card]})
        script = fleet.write(f"#!/bin/sh\necho '{found}'\n", f"worker-{card}/gpus.sh")
        script.chmod(0o755)
        settings = f"{GPU_KEY}.amount 1\n{GPU_KEY}.discoveryScript {script}"
        settings = fleet.write(settings, f"worker-{card}/spark.conf")
        daemons.append(
            daemon(
                "worker.Worker",
                "--cores",
                2,
                "--work-dir",
                script.parent,
                "--properties-file",
                settings,
                master,
            )
        )

    def run(*overrides, spark=(), status=0):
        options = [
            "--properties-file",
            JOBS.parent / "conf/spark/standalone.conf",
            "--master",
            master,
        ]
        options += [
            "--executor-cores",
            "2",
            "--executor-memory",
            "1g",
            "--conf",
            "spark.cores.max=4",
        ]
        options += ["--conf", "spark.scheduler.minRegisteredResourcesRatio=1"]
        return finish(
            start(
                fleet.arguments(DATE, "partitions=4", *overrides), *options, *spark, **environment
            ),
            status,
        )

    yield run
    for process in daemons:
        process.terminate()


def assert_as_in_local_mode(fleet, warehouse):
    """The probe claims to be trained, so its radii are not scaled as `hmm`'s are."""
    differing = ("model", "radius90_m")
    assert fleet.contents(warehouse, differing) == fleet.contents("clean", differing)


def test_only_the_model_stage_holds_a_gpu_and_the_tables_are_local_modes(fleet, submit, tmp_path):
    events = (
        "spark.eventLog.enabled=true",
        f"spark.eventLog.dir={tmp_path}",
        "spark.eventLog.compress=false",
    )
    submit(
        "model=probe",
        "warehouse=cluster",
        spark=[*GPUS, *(x for e in events for x in ("--conf", e))],
    )
    assert_as_in_local_mode(fleet, "cluster")
    assert fleet.read("runs", "cluster").device.tolist() == ["cuda:0,cuda:1"]

    log = [
        json.loads(line)
        for file in tmp_path.rglob("events*")
        for line in file.read_text().splitlines()
    ]
    shares = {
        event["Resource Profile Id"]: event["Task Resource Requests"].get("gpu", {}).get("Amount")
        for event in log
        if event["Event"] == "SparkListenerResourceProfileAdded"
    }
    stages = [
        event["Stage Info"] for event in log if event["Event"] == "SparkListenerStageSubmitted"
    ]
    (holder,) = (stage for stage in stages if shares[stage["Resource Profile Id"]])
    assert shares[holder["Resource Profile Id"]] == 0.5
    assert "MapInPandas" in json.dumps(holder)


def test_the_run_outlives_an_executor_that_is_killed_in_the_model_stage(fleet, submit):
    order = fleet.write("", "plug/kill")
    submit("model=probe", "warehouse=survived")
    assert not order.exists()
    assert_as_in_local_mode(fleet, "survived")


def test_a_fault_of_the_card_fails_its_task_which_is_run_again(fleet, submit):
    order = fleet.write("", "plug/device")
    submit("model=probe", "warehouse=retried")
    assert not order.exists()
    assert_as_in_local_mode(fleet, "retried")
    assert fleet.stray_files("retried") == []


def test_dynamic_allocation_speculation_and_a_clusters_own_settings(fleet, submit):
    settings = {
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.shuffleTracking.enabled": "true",
        "speculation": "true",
        "speculation.task.duration.threshold": "1s",
        "sql.extensions": "org.example.NotInstalled",
        "hadoop.fs.defaultFS": "s3a://elsewhere",
    }
    options = [x for key, value in settings.items() for x in ("--conf", f"spark.{key}={value}")]
    printed = submit("model=probe", "warehouse=dynamic", spark=[*GPUS, *options])
    assert json.loads(printed.splitlines()[-1])["dates"][0]["device"].startswith("cuda:")
    assert_as_in_local_mode(fleet, "dynamic")


def test_a_gpu_that_the_worker_claims_and_lacks_is_an_error(submit):
    stored = JOBS.parent / "tests/models/format-1/trajweaver/1.json"
    printed = submit(f"model={stored}", "warehouse=absent", spark=GPUS, status=1)
    assert "but torch sees 0" in json.loads(printed.splitlines()[-1])["error"]
    assert "Spark has none" in submit("model=probe", "warehouse=absent", "device=gpu", status=2)
