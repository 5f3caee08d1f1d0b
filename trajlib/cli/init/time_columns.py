"""Finds the columns of a sample that hold times, and which of them says when a fix was taken."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from trajlib.cli.init.draft import Draft
from trajlib.cli.init.roles import LOOKED_AT_ROWS, Roles, mostly, words
from trajlib.cli.init.tracks import Hops
from trajlib.core.arrays import Floats
from trajlib.core.time_formats import US_PER_UNIT
from trajlib.feeds.time_patterns import ENDS_IN_ZONE, MOST_UNREAD_SHARE, fitting_formats, read_times
from trajlib.feeds.times import MIDNIGHT

CLOCK = r"\d\d?:\d\d\S*( ?[AaPp][Mm])?"
PACKED_CLOCK = r"\d{1,6}"
TIME_OF_DAY_FORMATS = ("auto", "HHmmss")
DAY = r"\w{1,4}[-/. ]\w+[-/., ]+\d{2,4}|\d{8}"
TAKEN = r"(^|_)(gps|gnss|fix|record|captur|measur|observ|sampl|device|event|pos|locat)|定位"
HANDLED = (
    r"(^|_)(upload|receiv|recv|server|insert|creat|ingest|import|export|load|updat|modif|sent|send"
    r"|process|stor|sync|db|etl|arriv|report)|上传|接收|入库"
)
TAKEN_RANK, PLAIN_RANK, HANDLED_RANK = range(3)
DAY_S = 86_400
ZONE_STEP_S = 900  # Every zone's offset is a multiple of this.
LONGEST_DELAY_S = 1700  # A longer one could be another zone's clock.
CLEARLY_WORSE_SHARE = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class Clock:
    """One way to read each row's time: from a column, or from a date's and a time of day's."""

    columns: dict[str, str]  # By role.
    texts: pd.Series  # Of the rows that have one.
    formats: list[str]  # Those that fit.
    times: pd.Series  # By the first format, and as if in UTC where there is no offset.
    has_path_date: bool = False  # The column has times of day, and the files' paths the dates.

    @property
    def name(self) -> str:
        """The column of the time."""
        return self.columns["time"]

    @functools.cached_property
    def time_s(self) -> Floats:
        """Seconds since 1970; NaN where the time is unreadable."""
        return (self.times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()

    @property
    def is_epoch(self) -> bool:
        """Whether the times are numbers."""
        return bool(self.formats) and self.formats[0] in US_PER_UNIT

    @functools.cached_property
    def has_offset(self) -> bool:
        """Whether the times are instants, whatever the zone."""
        return self.is_epoch or bool(self.texts.head(100).str.contains(ENDS_IN_ZONE).any())

    @property
    def is_named_utc(self) -> bool:
        """Whether the column's name says UTC."""
        return bool(re.search("utc|gmt", words(self.name)))

    def lags_s(self, other: Clock) -> Floats:
        """Give how much later than the other's the times are, on the rows that have both."""
        lags_s = self.time_s - other.time_s
        return lags_s[np.isfinite(lags_s)]

    def is_twin(self, other: Clock) -> bool:
        """Tell whether two clocks show the same moments, perhaps in different zones."""
        lags_s = self.lags_s(other)
        off_s = np.abs(lags_s - np.round(lags_s / ZONE_STEP_S) * ZONE_STEP_S)
        # A change of the clocks moves the lag by an hour.
        is_steady = bool(len(lags_s)) and np.ptp(np.quantile(lags_s, [0.1, 0.9])) <= 3601
        return bool(is_steady and np.mean(off_s < 1) > 0.9)


def find_clocks(roles: Roles, given_format: str | None, path_dates: pd.Series) -> list[Clock]:
    """List the ways to read a time, likeliest name first. A given column leaves only one.

    `path_dates` holds the ISO date in the path of each row's file, or NaN.
    """
    clocks = _find_dated_clocks(roles, given_format)
    readable = [clock for clock in clocks if clock.times.notna().any()]
    if any(_name_rank(clock) != HANDLED_RANK for clock in readable):
        return clocks
    names = find_time_of_day_columns(roles)
    candidates = (_read_time_of_day(roles.rows, name, given_format, path_dates) for name in names)
    path_clocks = [clock for clock in candidates if clock]
    return [*path_clocks, *readable] if path_clocks else clocks


def find_time_of_day_columns(roles: Roles) -> list[str]:
    """List the columns that may hold the time of each fix without its date."""
    named = [roles.columns["time"]] if "time" in roles.columns else roles.named("time")
    unnamed = [] if "time" in roles.columns else roles.free()
    names = [
        n for n in named if mostly(f"{CLOCK}|{PACKED_CLOCK}", roles.values.get(n, roles.rows[n]))
    ]
    names += [name for name in unnamed if mostly(CLOCK, roles.values[name])]
    return list(dict.fromkeys(names))


def _read_time_of_day(
    rows: pd.DataFrame, name: str, given_format: str | None, path_dates: pd.Series
) -> Clock | None:
    texts = rows[name].dropna().str.strip()
    for time_format in [given_format] if given_format else TIME_OF_DAY_FORMATS:
        times = read_times(texts, time_format, path_dates[texts.index])
        if times.isna().mean() <= MOST_UNREAD_SHARE:
            all_times = times.reindex(rows.index)
            return Clock({"time": name}, texts, [time_format], all_times, has_path_date=True)
    return None


def _find_dated_clocks(roles: Roles, given_format: str | None) -> list[Clock]:
    """List the ways to read a time from the columns alone."""

    def clock(**columns: str) -> Clock:
        return _read_clock(roles.rows, columns, given_format)

    is_time_of_day = functools.partial(mostly, f"{CLOCK}|{PACKED_CLOCK}")
    days = (name for name in [*roles.named("date"), *roles.free()] if _is_day(roles.values[name]))
    date = roles.columns.get("date") or next(days, None)
    if time := roles.columns.get("time"):
        needs_date = is_time_of_day(roles.rows[time][:LOOKED_AT_ROWS].dropna())
        has_date = needs_date or "date" in roles.columns
        return [clock(date=date, time=time) if date and has_date else clock(time=time)]
    named = roles.named("time")
    ids = roles.named("trip") + roles.named("vehicle")
    clocks = []
    for name in dict.fromkeys(name for name in (*named, *roles.free()) if name not in ids):
        texts = roles.values[name]
        if (
            date
            and name != date
            and (is_time_of_day(texts) if name in named else mostly(CLOCK, texts))
        ):
            clocks.append(clock(date=date, time=name))
        elif "date" not in roles.columns and _is_time(texts):
            clocks.append(clock(time=name))
    clocks = _without_long_ids(clocks, named)
    # A plainly named column in a spelling that is not known beats a server's readable times.
    read = {name for each in clocks for name in each.columns.values()}
    unread = [name for name in roles.named("time", best=2) if name not in read]
    if unread and all(_name_rank(each) == HANDLED_RANK for each in clocks):
        return [clock(time=unread[0])]
    return clocks


def _without_long_ids(clocks: list[Clock], named: list[str]) -> list[Clock]:
    """Drop what only passes for an epoch, as a phone's number, an IMEI or a trip's id can."""
    most_distinct = max((clock.texts.nunique() for clock in clocks), default=0)
    has_named = any(clock.name in named for clock in clocks)

    def is_id(clock: Clock) -> bool:
        if not clock.is_epoch or clock.name in named or re.search(TAKEN, words(clock.name)):
            return False
        is_far_off = all(
            not len(lags_s := clock.lags_s(other)) or np.median(np.abs(lags_s)) > DAY_S
            for other in clocks
            if other is not clock
        )
        if has_named:
            return is_far_off or bool(re.search("id$", words(clock.name)))
        return is_far_off and 2 * clock.texts.nunique() < most_distinct

    return [clock for clock in clocks if not is_id(clock)]


def set_clocks_aside(clocks: list[Clock], roles: Roles) -> None:
    """Keep times from being taken for ids. A number that seldom changes may still be one."""
    most_distinct = max(clock.texts.nunique() for clock in clocks)
    for clock in clocks:
        if not (clock.is_epoch and 2 * clock.texts.nunique() < most_distinct):
            for name in clock.columns.values():
                roles.values.pop(name, None)


def _read_clock(rows: pd.DataFrame, columns: dict[str, str], given_format: str | None) -> Clock:
    texts = rows[columns["time"]].dropna().str.strip()
    if "date" in columns:
        dates = rows[columns["date"]].str.strip().str.replace(MIDNIGHT, "", regex=True)
        padded = texts.str.zfill(6) if texts.str.isdigit().all() else texts
        texts = (dates + " " + padded).dropna()
    is_given = given_format not in (None, "auto")
    formats = [str(given_format)] if is_given else fitting_formats(texts) if len(texts) else []
    times = pd.Series(pd.NaT, rows.index, "datetime64[us, UTC]")
    if formats:
        with contextlib.suppress(KeyError, ValueError, re.error):  # A given pattern may be wrong.
            times = read_times(texts, formats[0]).reindex(rows.index)
    return Clock(columns, texts, formats, times)


def _is_day(texts: pd.Series) -> bool:
    return mostly(DAY, texts.str.replace(MIDNIGHT, "", regex=True))


def _is_time(texts: pd.Series) -> bool:
    """Tell times of fixes from dates, and from long numbers that lie in the future."""
    if _is_day(texts) or not (formats := fitting_formats(texts)):
        return False
    next_year = pd.Timestamp.now("UTC") + pd.Timedelta(days=366)
    return formats[0] not in US_PER_UNIT or read_times(texts, formats[0]).median() < next_year


def choose_clock(
    clocks: list[Clock], hops_by: Callable[[Clock], Hops], draft: Draft
) -> tuple[Clock, str]:
    """Pick the time at which a fix was taken, and say why; ask if the sample cannot tell.

    1. The cars must be able to drive their tracks in it.
    2. A fix is taken before it is sent or stored.
    3. Its name says `recorded` rather than `uploaded`.
    """
    first_choice = clocks[0]
    clocks = [clock for clock in clocks if clock.times.notna().any()] or clocks
    if len(clocks) == 1:
        return clocks[0], "the one column of times"
    impossible = {clock: hops_by(clock).impossible_share for clock in clocks}
    least = min(impossible.values())
    drivable = [clock for clock in clocks if impossible[clock] <= least + CLEARLY_WORSE_SHARE]
    prompt = [c for c in drivable if not any(_trails(c, other) for other in drivable)] or drivable
    best_rank = min(map(_name_rank, prompt))
    best = [clock for clock in prompt if _name_rank(clock) == best_rank]
    # Of two spellings of one moment, the one with an offset leaves no zone to guess.
    chosen = max(best, key=lambda clock: (clock.has_offset, clock.is_named_utc))
    doubtful = [clock for clock in best if not clock.is_twin(chosen) and clock is not chosen]
    # A name that says "stored" on the earliest time contradicts the values.
    doubtful += [c for c in prompt if _name_rank(c) > best_rank and _is_later(chosen, c)]
    if doubtful:
        names = [clock.name for clock in (chosen, *doubtful)]
        draft.ask("feed.columns.time", names, "Name the time at which each fix was taken")
    if len(drivable) == 1:
        return chosen, "by the other times, cars would be impossibly fast"
    if len(prompt) == 1 or chosen is not first_choice:
        return chosen, "of the times, the one at which a fix seems to be taken"
    return chosen, "its name"


def _name_rank(clock: Clock) -> int:
    name = words(clock.name)
    if re.search(HANDLED, name):
        return HANDLED_RANK
    return TAKEN_RANK if re.search(TAKEN, name) else PLAIN_RANK


def _is_later(clock: Clock, other: Clock) -> bool:
    """Tell whether a clock is always a little behind another, as a server's is."""
    lags_s = clock.lags_s(other)
    if not len(lags_s) or clock.is_twin(other):
        return False
    return bool(np.mean(lags_s >= 0) > 0.9 and 0 < np.median(lags_s) < LONGEST_DELAY_S)


def _trails(clock: Clock, other: Clock) -> bool:
    return _is_later(clock, other) and _name_rank(other) <= _name_rank(clock)
