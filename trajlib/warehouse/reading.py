"""Hands the warehouse's tables to pandas and DuckDB."""

from typing import Any

import pandas as pd
import pyarrow as pa
lazy import duckdb

from trajlib.core import tables
from trajlib.core.errors import ConfigError, DataError
from trajlib.warehouse.snapshot import Date, Selection, Source, open_tables, select, selected_rows

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}


def read_table(
    source: Source, table: str, *, date: Date | None = None, until: Date | None = None
) -> pd.DataFrame:
    """Read one of the warehouse's tables into memory, with no Spark.

    Parameters
    ----------
    source
        A city's config file, for that city's rows; or the warehouse's folder, for every city's.
    date, until
        One date, or the ends of a range. By default, all. `edges` has neither cities nor dates.
    """
    if table not in tables.WAREHOUSE:
        raise ConfigError(f"There is no table {table!r}; there are {', '.join(tables.WAREHOUSE)}.")
    selection, _ = select(source, date, until)
    if not (opened := open_tables(selection, [table])):
        raise DataError(f"{selection.warehouse} has no table {table}. Run `trajlib recover` first.")
    rows = selected_rows(selection, table, opened[table]).to_table()
    return rows.to_pandas(types_mapper=NULLABLE.get)


def in_duckdb(selection: Selection) -> Any:
    """Give a connection with a view of each table's dates. One that is absent has no rows."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    opened = open_tables(selection)
    for name, table in tables.WAREHOUSE.items():
        if name in opened:
            database.register(name, selected_rows(selection, name, opened[name]))
        else:
            database.register(name, table.schema.empty_table())
    return database
