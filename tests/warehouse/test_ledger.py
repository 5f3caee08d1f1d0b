import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trajlib.config.city import ChecksConfig
from trajlib.warehouse import ledger
from trajlib.warehouse.checks.feed import Delivery
from trajlib.warehouse.checks.volume import check_volume
from trajlib.warehouse.day import Day
from trajlib.warehouse.outstanding import backlog

DAYS = [datetime.date(2025, 6, day) for day in range(1, 21)]
NOON = datetime.datetime(2025, 7, 1, 12, tzinfo=datetime.UTC)


def day_of(fixes, date=DAYS[5]):
    day = Day(date)
    day.figures.totals.update(fixes_used=fixes, trips=10, raw_length_m=1e4)
    return day


def run(status="succeeded", is_claimed=True, provisional=False, input_files="old", fixes=100):
    row = day_of(fixes).as_row(0) | {"status": status, "provisional": provisional}
    claimed_at = NOON if is_claimed or status != "failed" else None
    row |= {"write_started_at": claimed_at, "started_at": NOON, "finished_at": NOON}
    return row | {"city": "c", "run_id": "r", "input_files": input_files, "input_fingerprint": "{}"}


runs = st.builds(
    run, st.sampled_from(["succeeded", "failed", "running"]), st.booleans(), st.booleans()
)


@given(st.dictionaries(st.sampled_from(DAYS), runs), st.sampled_from(["old", "new"]))
def test_catching_up_forgets_no_date_and_comes_to_rest(latest, files):
    input_files = dict.fromkeys(DAYS, files)
    due, doubtful = backlog(latest, input_files, None, DAYS[-1])
    for date, row in latest.items():
        if ledger.is_half_written(row):
            assert date in due
        elif files == "new":
            assert date in due + doubtful
        elif ledger.is_whole(row):
            assert date not in due + doubtful
    done = latest | dict.fromkeys(due + doubtful, run(input_files=files))
    due, doubtful = backlog(done, input_files, None, DAYS[-1])
    assert due == []


@given(st.permutations(range(4)))
def test_the_latest_claim_wins_whatever_the_order_of_the_rows(order):
    later = NOON + datetime.timedelta(hours=1)
    rows = [
        run() | {"run_id": "first release", "write_started_at": None},
        run("running") | {"run_id": "a", "write_started_at": later},
        run("running") | {"run_id": "b", "write_started_at": later},
        run("failed", is_claimed=False) | {"run_id": "refused", "started_at": later},
    ]
    (winner,) = ledger.latest_runs(rows[i] for i in order).values()
    assert winner["run_id"] == "b"


@pytest.mark.parametrize(
    ("fixes", "before", "warns", "stops"),
    [
        (90, None, False, False),
        (20, None, True, False),
        (20, 20, True, False),
        (90, 100, False, False),
        (89, 100, False, True),
        (300, 100, False, False),
    ],
)
def test_low_volume_stops_only_a_night_that_would_replace_a_fuller_one(fixes, before, warns, stops):
    latest = dict.fromkeys(DAYS[:5], run()) | ({DAYS[5]: run(fixes=before)} if before else {})
    day = day_of(fixes)
    check_volume(ChecksConfig(), Delivery(str, {}, set(), None), day, latest)
    assert (bool(day.warnings), bool(day.error)) == (warns, stops)
