import datetime

import pytest

from trajlib.config.feed import FeedConfig
from trajlib.learning.feeds_past import recent_days

COLUMNS = {"trip": "trip", "time": "time", "lon": "lon", "lat": "lat"}
LAST = datetime.date(2024, 3, 1)


@pytest.mark.parametrize(
    "path",
    [
        "{date}/a.csv",
        "fleet (1)/{date:%Y/%m/%d}/a.csv",
        "*/gps_{date:%d.%m.%Y}.csv",
        "{date:%Y}/{date:%-m}/{date:%-d}/a.csv",
        "{date:%Y}/{date:%Y%m%d}.csv",
        "{date}/{date}.csv",
    ],
)
def test_the_recent_days_end_at_the_last_real_one(tmp_path, path):
    feed = FeedConfig(path=f"{tmp_path}/{path}", columns=COLUMNS)
    assert recent_days(feed, 3) == []
    for day in (datetime.date(2023, 12, 31), LAST, datetime.date(2099, 1, 1)):
        file = tmp_path / feed.path_for(day).replace("*", "depot")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("rows")
    assert recent_days(feed, 3) == [LAST - datetime.timedelta(days) for days in (2, 1, 0)]


def test_a_feed_that_is_not_filed_by_date_is_read_whole(tmp_path):
    assert recent_days(FeedConfig(path=str(tmp_path), columns=COLUMNS), 3) == []
