"""The warehouse at one moment, with one whole run for each date. Every reader starts here."""

import dataclasses
import datetime
import os
from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc
from deltalake import DeltaTable

from trajlib.config.file import load_config
from trajlib.core import tables
from trajlib.core.delta import open_delta
from trajlib.core.errors import ConfigError, DataError
from trajlib.core.storage import resolve
from trajlib.warehouse import ledger
from trajlib.warehouse.delta import dataset_of, table_location
lazy from trajlib.config.city import Config

type Source = str | os.PathLike[str]
type Date = datetime.date | str


@dataclasses.dataclass(frozen=True)
class Selection:
    """The rows that a reader wants. None stands for every city, or every date."""

    warehouse: str
    city: str | None = None
    first: datetime.date | None = None
    last: datetime.date | None = None

    def holds(self, city: str, date: datetime.date | None) -> bool:
        """Tell whether a partition is wanted. A null date lies in no range."""
        if self.city not in (None, city):
            return False
        if date is None:
            return self.first is None and self.last is None
        return (self.first or date) <= date <= (self.last or date)

    def row_filter(self, column: Any) -> list[Any]:
        """Give the same as tests of a row, made with Arrow's `field` or Spark's `col`."""
        tests = [column("city") == self.city] if self.city else []
        tests += [column("date") >= self.first] if self.first else []
        return tests + ([column("date") <= self.last] if self.last else [])

    def latest_runs(self) -> dict[ledger.CityDate, ledger.RunRow]:
        """Give the latest run of each of these dates that has had one."""
        latest = ledger.latest_runs(ledger.read_runs(self.warehouse, self.city))
        return {key: run for key, run in latest.items() if self.holds(*key)}


def select(
    source: Source, date: Date | None, until: Date | None
) -> tuple[Selection, Config | None]:
    """Read a reader's arguments. Also give the city's config, if the source is one."""
    first, last = _as_date(date), _as_date(until or date)
    if first and last and last < first:
        raise ConfigError(f"`until` {last} is before `date` {first}.")
    location = os.fspath(source)
    if location.endswith((".yaml", ".yml")):
        config = load_config(location)
        return Selection(config.warehouse, config.city, first, last), config
    return Selection(resolve(location), None, first, last), None


def _as_date(date: Date | None) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(str(date)[:10]) if date else None
    except ValueError:
        raise ConfigError(f"{date!r} is not a date such as 2014-06-15.") from None


def open_tables(
    selection: Selection, names: Iterable[str] = tables.WAREHOUSE
) -> dict[str, DeltaTable]:
    """Open those of the tables that exist, and refuse if a wanted date is not one run's in all."""
    before = selection.latest_runs().items()
    whole_before = {key: run["run_id"] for key, run in before if ledger.is_whole(run)}
    found = {name: open_delta(table_location(selection.warehouse, name)) for name in names}
    opened = {name: stored for name, stored in found.items() if stored is not None}
    if any(tables.WAREHOUSE[name].is_partitioned for name in opened):
        # Read again, since a run may have come and gone while the tables were being opened.
        for (city, date), run in sorted(selection.latest_runs().items()):
            is_new = ledger.is_whole(run) and run["run_id"] != whole_before.get((city, date))
            if is_new or ledger.is_half_written(run):
                raise DataError(
                    f"{city} {date} is half written. Run it again, wait for its run, or read "
                    "other dates."
                )
    return opened


def open_all_tables(selection: Selection) -> dict[str, DeltaTable]:
    """Open a warehouse for views, refusing a folder that is none."""
    if not (opened := open_tables(selection)):
        raise DataError(
            f"There are no tables in {selection.warehouse}. Run `trajlib recover` first."
        )
    return opened


def selected_rows(selection: Selection, table: str, stored: DeltaTable) -> Any:
    """Give the Arrow dataset of a table's wanted rows. `edges` has neither cities nor dates."""
    rows = dataset_of(table, stored)
    for test in selection.row_filter(pc.field) if "date" in rows.schema.names else ():
        rows = rows.filter(test)
    return rows
