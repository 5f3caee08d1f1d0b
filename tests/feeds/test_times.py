"""The one rule for times, against Python's own."""

import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trajlib.feeds.times import read_instants

PATTERNS = {
    "%Y-%m-%dT%H:%M:%S": "auto",
    "%Y.%-m.%-d %-I:%M:%S %p": "auto",
    "%-d/%-m/%y %-H:%M:%S": "dd/MM/yy HH:mm:ss",
    "%a, %d %b %Y %I:%M:%S %p": "EEE, dd MMM yyyy hh:mm:ss a",
    "%Y%m%d%H%M%S": "yyyyMMddHHmmss",
    "%Y-%j at %H.%M.%S": "yyyy-DDD 'at' HH.mm.ss[.SSS]",
    "%Y年%m月%d日 %H:%M:%S": "yyyy年MM月dd日 HH:mm:ss",
}
ZONES = ["Europe/Lisbon", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Asuncion"]


def read(text, time_format="auto", zone="Europe/Lisbon"):
    time_us, repeat_us, _ = read_instants(pa.array([text]), time_format, zone)
    return time_us.item(), repeat_us.item()


@given(st.integers(10**9, 4 * 10**9), st.sampled_from(list(PATTERNS)), st.sampled_from(ZONES))
def test_a_local_time_is_read_back(time_s, spelling, zone):
    local = datetime.datetime.fromtimestamp(time_s, ZoneInfo(zone))
    time_us, repeat_us = read(local.strftime(spelling), PATTERNS[spelling], zone)
    assert time_us + local.fold * repeat_us == time_s * 10**6


@pytest.mark.parametrize(
    "text",
    [
        *("2024-07-02 08:30:00 UTC", "2024-07-02T08:30Z", "2024-07-02 09:30:00 WEST"),
        *("2024-07-02 14:00:00+05:30", "2024-07-02 01:30:00 PDT", "2024-07-02 10:30:00 GMT+2"),
        *("2024-07-02 08:30:00 +0000 UTC", "2024-07-02T09:30+01:00[Europe/Lisbon]", " 1719909000 "),
        *(
            "2024-07-02 17:30:00 Asia/Tokyo",
            "1719909000000",
            "2024-07-02 04:30:00 America/New_York",
            "1.719909000E+09",
            "1719909000,0",
        ),
    ],
)
def test_one_instant_in_many_spellings(text):
    assert read(text) == (1_719_909_000 * 10**6, 0)


def test_an_abbreviation_is_the_feeds_own_zones_first():
    assert read("2024-07-02 16:30:00 CST", zone="Asia/Shanghai")[0] == 1_719_909_000 * 10**6
    first_us, second_us = (read(f"2024-10-27 01:30:00 {name}")[0] for name in ("WEST", "WET"))
    assert second_us - first_us == 3600 * 10**6


@pytest.mark.parametrize(
    "text",
    [
        *("2024-02-30 08:00:00", "2024-07-02 24:00:00", "2024-07-02 08:00:00 Mars", None, "inf"),
        *("2024-03-31 01:30:00", "2024-07-02 13:00:00 AM", "0001-01-01 00:00:00 Asia/Tokyo"),
    ],
)
def test_what_is_no_time(text):
    assert read(text) == (-1, 0)


@given(st.text(), st.sampled_from(["auto", "epoch_ms", *PATTERNS.values()]))
def test_no_text_is_an_error(text, time_format):
    assert read(text, time_format)[0] >= -1


def test_packed_times_that_pandas_made_floats_of():
    time_us, *_ = read_instants(pa.array([20240702083000.0, None]), "yyyyMMddHHmmss", "UTC")
    assert time_us.tolist() == [1_719_909_000 * 10**6, -1]
