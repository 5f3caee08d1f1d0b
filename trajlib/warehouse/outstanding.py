"""Decides which dates `--catch-up` runs, from the ledger and from what the feed holds now."""

import datetime
from collections.abc import Mapping
from typing import NamedTuple

from trajlib.core.clocks import DAY
from trajlib.warehouse import ledger
from trajlib.warehouse.ledger import RunRow

type Dates = list[datetime.date]

# For so long a failed date is tried each time, and a provisional one whenever its files change.
RETRIED_DAYS = 7


class Backlog(NamedTuple):
    """The dates that need attention."""

    due: Dates
    doubtful: Dates  # Due if the feed's fixes for them are not those that were recorded.


def dates_in_scope(
    latest: Mapping[datetime.date, RunRow], first: datetime.date | None, last: datetime.date
) -> Dates:
    """List every date from the first whole one, or `first`, and any earlier one that has failed."""
    whole = [date for date, run in latest.items() if ledger.is_whole(run)]
    recent = [date for date in latest if (last - date).days <= RETRIED_DAYS]
    start = first or min(whole or recent, default=last)
    dates = {start + i * DAY for i in range((last - start).days + 1)}
    return sorted(dates | {date for date in latest if (first or date) <= date <= last})


def backlog(
    latest: Mapping[datetime.date, RunRow],
    input_files: Mapping[datetime.date, str | None],
    first: datetime.date | None,
    last: datetime.date,
) -> Backlog:
    """Sort the dates in scope, given what each one's files are now; None if it has none."""
    whole = [date for date, run in latest.items() if ledger.is_whole(run)]
    last_whole = max(whole, default=datetime.date.min)
    found = Backlog([], [])
    for date in dates_in_scope(latest, first, last):
        run = latest.get(date)
        files = input_files[date]
        if run is None:
            if first or date > last_whole:
                found.due.append(date)
            elif files:  # It was skipped, as when a later date was run by hand.
                found.doubtful.append(date)
        elif not ledger.is_whole(run):
            is_recent = (last - date).days <= RETRIED_DAYS
            has_new_hope = files is not None and files != run["input_files"]
            if first or is_recent or has_new_hope or ledger.is_half_written(run):
                found.due.append(date)
        elif files != run["input_files"]:
            if run["provisional"] and (last_whole - date).days <= RETRIED_DAYS:
                found.due.append(date)
            elif files and run["input_fingerprint"]:
                found.doubtful.append(date)
    return found


def unfinished(latest: Mapping[datetime.date, RunRow]) -> set[datetime.date]:
    """Give the dates that have been tried and are not whole."""
    return {date for date, run in latest.items() if not ledger.is_whole(run)}
