"""What real clusters do differently, as far as it can be shown without one."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from trajlib.core import storage
from trajlib.core.errors import ConfigError
from trajlib.spark.session import gpus, start

PROJECT = Path(__file__).parents[1]


def test_a_clusters_own_extensions_and_catalog_stay_beside_deltas():
    given = {start.EXTENSIONS: "a.Own, b.Own", start.CATALOG: "a.Catalog"}
    assert start.delta_settings(given) == {
        start.EXTENSIONS: f"a.Own,b.Own,{start.DELTA_EXTENSION}",
        start.CATALOG: "a.Catalog",
    }


def test_databricks_has_its_own_delta(monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "19.0")
    assert start.check_delta_jars() is None
    assert start.delta_settings({}) == {}


def test_a_launcher_that_succeeds_does_not_exit(monkeypatch):
    monkeypatch.setattr("trajlib.cli.actions.recover", lambda options: int(options.force))
    monkeypatch.setattr(sys, "argv", ["job", "--config=c"])
    runpy.run_path(PROJECT / "jobs/recover_city.py", run_name="__main__")
    sys.argv.append("--force")
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(PROJECT / "jobs/recover_city.py", run_name="__main__")


def test_with_dynamic_allocation_every_task_gets_its_share_of_a_card():
    with_cards = {gpus.PER_EXECUTOR: "1"}
    dynamic = with_cards | {gpus.DYNAMIC: "true"}
    assert gpus.task_share(dynamic, 4) == {gpus.PER_TASK: "0.25"}
    assert gpus.task_share(with_cards, 4) == gpus.task_share(dynamic | {gpus.PER_TASK: 1}, 4) == {}


@pytest.mark.parametrize(
    ("written", "ours", "sparks"),
    [
        ("/data/a", "/data/a", "file:/data/a"),
        ("file:///data/a", "/data/a", "file:/data/a"),
        ("dbfs:/fleet/a/", "/dbfs/fleet/a", "file:/dbfs/fleet/a"),
        ("s3a://fleet/a", "s3a://fleet/a", "s3a://fleet/a"),
    ],
)
def test_spark_and_our_readers_agree_where_a_path_points(written, ours, sparks):
    assert storage.resolve(written) == ours
    assert storage.for_spark(ours) == sparks


def test_a_scheme_that_cannot_be_opened_is_named():
    with pytest.raises(ConfigError, match="Cannot open viewfs://a/b"):
        storage.open_location("viewfs://a/b")


@pytest.mark.skipif(sys.platform != "linux", reason="YARN runs on Linux")
def test_yarn_executors_on_one_machine_get_different_cards(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n1\\n'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TRAJLIB_GPU_CLAIMS": str(tmp_path)}

    def executor(**more):
        command = ["sh", "-c", f"sh '{PROJECT}/conf/spark/find_gpus.sh'; read -r _"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(command, env=environment | more, **pipes)
        return process, json.loads(process.stdout.readline())["addresses"]

    first, second, worker = executor(CONTAINER_ID="a"), executor(CONTAINER_ID="b"), executor()
    first[0].communicate()
    third = executor(CONTAINER_ID="c")
    assert [cards[0] for _, cards in (first, second, third)] == ["0", "1", "0"]
    assert worker[1] == ["0", "1"]
    for process, _ in (second, third, worker):
        process.communicate()
