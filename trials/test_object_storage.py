"""The feed, map, warehouse and model store on `s3a://`, against moto on loopback.

Needs `pip install '.[bench]'`, and hadoop-aws 3.5.0 with its AWS jars in the folder $S3_JARS.
"""

import os
import subprocess

import pytest
from pyarrow import fs

import trajlib
from trials.conftest import DATE, finish, free_port, is_open, start, wait_for

pytestmark = pytest.mark.skipif("S3_JARS" not in os.environ, reason="S3_JARS is not set")


@pytest.fixture
def bucket():
    port = free_port()
    server = subprocess.Popen(
        ["moto_server", "-H", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL
    )
    wait_for(lambda: is_open(port))
    yield f"http://127.0.0.1:{port}"
    server.terminate()


def test_training_and_a_night_on_s3(fleet, bucket, monkeypatch):
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "trial")
    keys |= {"AWS_ENDPOINT_URL": bucket, "AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true"}
    for key, value in (keys | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(key, value)
    s3 = fs.S3FileSystem(endpoint_override=bucket, allow_bucket_creation=True)
    s3.create_dir("fleet")
    for name in ("feed", "roads.osm.pbf", "zones.geojson", "history.parquet"):
        fs.copy_files(str(fleet.folder / name), f"fleet/{name}", destination_filesystem=s3)
    paths = {
        "feed.path": "feed/{date}",
        "roads.path": "roads.osm.pbf",
        "zones.path": "zones.geojson",
    }
    paths |= {"history.path": "history.parquet", "warehouse": "warehouse", "model_store": "trained"}
    settings = [f"--set={key}=s3a://fleet/{path}" for key, path in paths.items()]
    s3a = {"endpoint": bucket, "endpoint.region": "us-east-1", "path.style.access": "true"}
    s3a["aws.credentials.provider"] = (
        "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
    )
    spark = [
        x for key, value in s3a.items() for x in ("--conf", f"spark.hadoop.fs.s3a.{key}={value}")
    ]
    spark += ["--driver-class-path", f"{os.environ['S3_JARS']}/*"]

    config = fleet.arguments(DATE)[:2]
    finish(
        start(
            [*config, *settings, "--model", "routetiming", "--minutes", "0.1"],
            *spark,
            job="train_model",
        )
    )
    assert "routetiming@1" in finish(
        start(fleet.arguments(DATE, *settings, "model=routetiming"), *spark)
    )
    drivers = [start(fleet.arguments(DATE, *settings), *spark) for _ in range(2)]
    printed = [driver.communicate()[0] for driver in drivers]
    assert sorted(driver.returncode for driver in drivers) in ([0, 0], [0, 1]), printed
    subprocess.run(["trajlib", "maintain", *config, *settings], check=True)
    assert trajlib.open_sedona("s3a://fleet/warehouse").view("trips").count() == len(
        fleet.read("trips", "clean")
    )
    for command, output in (("report", "report.html"), ("export", "trips.parquet")):
        options = [*config, *settings, f"--date={DATE}", f"--output={fleet.folder / output}"]
        subprocess.run(["trajlib", command, *options], check=True)
    assert s3.get_file_info("fleet/trained/routetiming/1.html").is_file
    for file in s3.get_file_info(fs.FileSelector("fleet/warehouse", recursive=True)):
        if file.is_file:
            copy = fleet.folder / "from-s3" / file.path.removeprefix("fleet/warehouse/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(s3.open_input_file(file.path).read())
    assert fleet.contents("from-s3") == fleet.contents("clean")
