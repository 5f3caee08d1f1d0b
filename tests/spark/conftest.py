import pytest

from tests.spark.fleet import trained_fleet
from tests.spark.job import Job
from trajlib.spark.session.start import start_spark


@pytest.fixture(scope="session")
def spark():
    return start_spark({"spark.sql.shuffle.partitions": "2"})


@pytest.fixture
def job(spark, tmp_path, city_file):
    return Job(tmp_path, roads={"path": str(city_file)})


@pytest.fixture(scope="session")
def fleet(spark, tmp_path_factory):
    return trained_fleet(tmp_path_factory.mktemp("fleet"))
