"""The ways in which feeds write times, and which of them can read a sample."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from trajlib.core.trips import NO_TIME
from trajlib.feeds.times import EPOCH_RANGES, read_instants
from trajlib.feeds.values import read_numbers

WRITTEN = re.compile(
    r"(?P<weekday>[A-Za-z]{3},? )?"
    r"(?P<a>[^\W_]+)(?P<ab>[-/. ]|年)(?P<b>[^\W_]+?)(?P<bc>[-/. ]|, |月)(?P<c>\d+)"
    r"(?P<gap>[ T_:]|, |日 ?)\d\d?(?P<colon>[:.])\d\d(?P<seconds>(?P=colon)\d\d)?"
    r"(?P<fraction>[.,]\d{1,9})?(?P<half> ?[AaPp][Mm])?(?P<zone> ?(?:Z|[+-]\d\d:?\d\d))?"
)
ENDS_IN_ZONE = r":\d\d(?:[.,]\d+)? ?(?:(?![AP]M)[A-Z]|[+-]\d)"
PACKED = re.compile(r"\d{8}(?P<gap>[ T_-]?)(?:(?P<digits>\d{1,6})|\d\d?:\d\d:\d\d)")
# Once the month and day are known, nothing else is in doubt. Year, day, month is never written.
ORDERS = ("yMd", "dMy", "Mdy")
MOST_UNREAD_SHARE = 0.1


def _patterns_like(text: str) -> Iterator[str]:
    def quoted(literal: str | None) -> str:
        return re.sub("[A-Za-z]+", r"'\g<0>'", literal or "")

    if packed := PACKED.fullmatch(text):
        clock = quoted(packed["gap"]) + ("HHmmss" if packed["digits"] else "HH:mm:ss")
        yield from (date + clock for date in ("yyyyMMdd", "ddMMyyyy", "MMddyyyy"))
    elif found := WRITTEN.fullmatch(text):
        half, zone, fraction = (found[name] or "" for name in ("half", "zone", "fraction"))
        clock = f"{'hh' if half else 'HH'}{found['colon']}mm"
        clock += f"{found['colon']}ss" if found["seconds"] else ""
        clock += fraction[:1] + "S" * len(fraction[1:]) + re.sub("[A-Za-z]+", "a", half)
        clock += re.sub(r"\S+", "XX" if re.search(r"\d{4}", zone) else "XXX", zone)
        weekday = re.sub("[A-Za-z]+", "EEE", found["weekday"] or "")
        for order in ORDERS:
            a, b, c = map(_field, order, found.group("a", "b", "c"), strict=True)
            yield f"{weekday}{a}{found['ab']}{b}{found['bc']}{c}{quoted(found['gap'])}{clock}"


def _field(letter: str, written: str) -> str:
    if letter == "y":
        return "yyyy" if len(written) > 2 else "yy"
    return letter * (min(len(written), 4) if letter == "M" and written.isalpha() else 2)


def read_times(texts: pd.Series, pattern: str, dates: pd.Series | None = None) -> pd.Series:
    """Read by a `time_format`, as if in UTC where there is no offset."""
    date_column = None if dates is None else _as_column(dates)
    time_us = read_instants(_as_column(texts), pattern, "UTC", date_column).time_us
    times = pa.array(time_us, pa.timestamp("us", "UTC"), mask=time_us == NO_TIME)
    return times.to_pandas().set_axis(texts.index)


def _as_column(texts: pd.Series) -> pa.Array:
    return pa.array(texts.astype("str"), pa.string(), from_pandas=True)


def fitting_patterns(texts: pd.Series) -> list[str]:
    """List the patterns that read the most of some times, if that is nearly all of them."""
    spread = texts.iloc[:: max(len(texts) // 200, 1)]
    patterns = dict.fromkeys(itertools.chain.from_iterable(map(_patterns_like, spread)))
    unread = {pattern: read_times(texts, pattern).isna().sum() for pattern in patterns}
    fewest = min(unread.values(), default=0)
    is_fit = fewest <= MOST_UNREAD_SHARE * len(texts)
    # A stray bad row or two must not settle which is the day and which the month.
    return [p for p, count in unread.items() if is_fit and count <= fewest + len(texts) // 100]


def fitting_formats(texts: pd.Series) -> list[str]:
    """List the values of `time_format` that can read some times."""
    spread = texts.iloc[:: 1 + len(texts) // 5000]
    numbers = read_numbers(_as_column(spread))
    for name, (least, most) in EPOCH_RANGES.items():
        if np.mean((numbers >= least) & (numbers <= most)) > 1 - MOST_UNREAD_SHARE:
            return [name]
    if read_times(spread, "auto").notna().mean() > 1 - MOST_UNREAD_SHARE:
        return ["auto"]
    return fitting_patterns(texts.drop_duplicates())
