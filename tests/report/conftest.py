import functools
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report import nights
from tests.report.browsing import SCREENS, Reader


@pytest.fixture(scope="session")
def found(truth, patchy_roads, day):
    return nights.recovered_tables(truth, patchy_roads, day)


@pytest.fixture(scope="session")
def patchy_roads(edges):
    return nights.roads_with_a_hole(edges)


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory, found, patchy_roads, truth, day):
    made = nights.Warehouse(tmp_path_factory.mktemp("nights"), day)
    nights.write_three_nights(made, found, patchy_roads, nights.bare_tables(truth))
    return made


@pytest.fixture(scope="session")
def page_of(warehouse):
    return functools.cache(warehouse.report)


# Playwright runs an event loop in this thread, which later tests must not find there.
@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not installed; .ci/run installs it")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="module")
def opened(browser):
    return functools.cache(functools.partial(Reader, browser))


@pytest.fixture
def read(opened):
    """Give a file's page, which tests share. No test may leave an error in it."""
    readers = []

    def reader_of(file, screen):
        readers.append(opened(file, screen))
        return readers[-1]

    yield reader_of
    assert [fault for reader in readers for fault in reader.faults] == []


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param
