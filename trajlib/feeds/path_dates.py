"""Reads the date in the path of a feed's file: its `{date}` field, or its partition directories."""

import contextlib
import datetime
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlib.config.feed import DATE_FIELD, ISO_DATE, FeedConfig
from trajlib.core.columns import encoded, to_numpy
from trajlib.core.storage import plain_path, resolve

PARTITION_NAMES = ("date", "dt", "day", "ds")
SPLIT_PARTITION_NAMES = ["year", "month", "day"]
MAX_DIGITS = {"%Y": 4, "%j": 3}


def select_partition_columns(date_partition: bool | str, columns: Iterable[str]) -> list[str]:
    """Return the columns that hold the date: the outermost, so that nested directories agree."""
    present = list(columns)
    names = (date_partition.lower(),) if isinstance(date_partition, str) else PARTITION_NAMES
    if not date_partition:
        return []
    if date_partition is True and set(SPLIT_PARTITION_NAMES) <= set(present):
        return SPLIT_PARTITION_NAMES
    return [name for name in present if name in names][:1]


def parse_partition_date(date_partition: bool | str, path: str) -> datetime.date | None:
    """Parse `date=2025-06-01`, `dt=20250601` or `year=2025/month=6/day=1` in `path`."""
    values = dict(re.findall(r"/([^/=]+)=([^/]*)", path.lower()))
    with contextlib.suppress(ValueError):
        names = select_partition_columns(date_partition, values)
        return datetime.date.fromisoformat("-".join(values[name].zfill(2) for name in names))
    return None


def parse_template_date(template: str, path: str) -> datetime.date | None:
    """Parse the parts of `path` that stand where `template` has `{date}` fields."""
    texts = re.split(DATE_FIELD, resolve(template))
    regex = ""
    codes = []
    for prefix, field in zip(texts[::2], texts[1::2], strict=False):
        date_format = (field or ISO_DATE).replace("%F", ISO_DATE).replace("%-", "%")
        codes += re.findall("%.", date_format)
        regex += _glob_to_regex(prefix) + re.sub("%.", _code_to_regex, re.escape(date_format))
    if not codes or not (match := re.match(regex, path)):
        return None
    by_code = dict(zip(codes, match.groups(), strict=True))  # A path may repeat a code.
    with contextlib.suppress(ValueError):
        return datetime.date.strptime(" ".join(by_code.values()), " ".join(by_code))
    return None


def _code_to_regex(code: re.Match[str]) -> str:
    return f"([0-9]{{1,{MAX_DIGITS.get(code[0], 2)}}})"


def _glob_to_regex(glob: str) -> str:
    return ".*?".join(map(re.escape, re.split(r"[*?]|\[.*?\]|\{.*?\}", glob)))


def get_file_dates(feed: FeedConfig, rows: pa.Table) -> pa.Array:
    """Return the ISO date of each row's `source_file`, or null if its path has none."""
    filed_day = to_numpy(rows["filed_day"]).astype(np.int32)
    filed_dates = pa.array(filed_day, pa.date32(), mask=filed_day == 0)
    # A history is read through one glob, so its rows have no `filed_day`.
    files = encoded(rows["source_file"])
    paths = (plain_path(url, is_encoded=True) for url in files.dictionary.to_pylist())
    path_dates = [
        parse_template_date(feed.path, path) or parse_partition_date(feed.date_partition, path)
        for path in paths
    ]
    dates = pc.coalesce(filed_dates, pa.array(path_dates, pa.date32()).take(files.indices))
    return dates.cast(pa.string())
