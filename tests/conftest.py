import datetime

import pytest
from hypothesis import settings

import trajlib
from trajlib.simulate import city
from trajlib.simulate.fleet import Traffic, drive_day

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.promises", "tests.faulty_fleets")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `make test`, one process has the Spark session and the other the trained models."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(str(item.path.parent.name == "spark")))


@pytest.fixture(scope="session")
def city_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("city") / "roads.osm.pbf"
    city.write_city(path)
    return path


@pytest.fixture(scope="session")
def roads(city_file):
    return trajlib.read_roads(city_file)


@pytest.fixture(scope="session")
def edges(roads):
    return trajlib.edges_frame(roads)


@pytest.fixture(scope="session")
def day():
    return datetime.date(2025, 6, 2)


@pytest.fixture(scope="session")
def truth(roads, day):
    return drive_day(Traffic(roads), day, city.TIMEZONE, taxis=12, trips_each=5)
