"""Reads the `runs` table, and holds the one rule for which dates are whole.

A run claims its dates with `running` rows before it replaces anything, and settles them last. The
latest claim on a date wins, so a killed run leaves no lock, and of two at once the earlier yields.
"""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow.compute as pc

from trajlib.core.delta import open_delta
from trajlib.warehouse.delta import dataset_of, table_location

type RunRow = dict[str, Any]
type CityDate = tuple[str, datetime.date]

NEVER = datetime.datetime.fromtimestamp(0, datetime.UTC)


def read_runs(warehouse: str, city: str | None) -> list[RunRow]:
    """Give the rows of one city, or of all."""
    stored = open_delta(table_location(warehouse, "runs"))
    if stored is None:
        return []
    is_wanted = None if city is None else pc.field("city") == city
    return list(dataset_of("runs", stored).to_table(filter=is_wanted).to_pylist())


def is_whole(run: RunRow) -> bool:
    """Tell whether a date's latest run wrote all of its tables."""
    return bool(run["status"] == "succeeded")


def claimed_at(run: RunRow) -> datetime.datetime:
    """Give when a run began to replace its date, or NEVER if it left the tables alone."""
    # The first release recorded only runs that had ended.
    return run["write_started_at"] or (run["finished_at"] if is_whole(run) else NEVER)


def whole_nights(latest: Mapping[datetime.date, RunRow]) -> dict[datetime.date, RunRow]:
    """Keep the dates that are whole, of one city's latest runs."""
    return {date: run for date, run in latest.items() if is_whole(run)}


def is_half_written(run: RunRow) -> bool:
    """Tell whether a date's latest run may have replaced some tables and not others."""
    return claimed_at(run) != NEVER and not is_whole(run)


def latest_runs(runs: Iterable[RunRow]) -> dict[CityDate, RunRow]:
    """Give the run that each date's rows come from, or else its last failure."""
    in_order = sorted(runs, key=lambda run: (claimed_at(run), run["started_at"], run["run_id"]))
    return {(run["city"], run["date"]): run for run in in_order}


def latest_by_date(warehouse: str, city: str) -> dict[datetime.date, RunRow]:
    """Give one city's latest runs."""
    return {date: run for (_, date), run in latest_runs(read_runs(warehouse, city)).items()}


class LatestRuns:
    """The same, for a writer that asks before every commit. It is read again only if it changes."""

    def __init__(self, warehouse: str, city: str) -> None:
        self._warehouse = warehouse
        self._city = city
        self._version: int | None = None
        self._latest: dict[datetime.date, RunRow] = {}

    def now(self) -> dict[datetime.date, RunRow]:
        """Give them as they are."""
        stored = open_delta(table_location(self._warehouse, "runs"))
        if stored is not None and stored.version() != self._version:
            self._version = stored.version()
            self._latest = latest_by_date(self._warehouse, self._city)
        return dict(self._latest)
