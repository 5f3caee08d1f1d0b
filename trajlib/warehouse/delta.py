"""Where the warehouse's tables lie, and their rows with today's columns."""

from typing import Any

import pyarrow as pa
from deltalake import DeltaTable

from trajlib.core import tables
from trajlib.core.delta import as_dataset


def table_location(warehouse: str, table: str) -> str:
    """Give a table's folder."""
    return f"{warehouse.rstrip('/')}/{table}"


def full_schema(table: str, stored: DeltaTable) -> pa.Schema:
    """Give a table's columns, followed by any of today's that an earlier release did not write."""
    schema = pa.schema(stored.schema().to_arrow())
    added = [field for field in tables.WAREHOUSE[table].schema if field.name not in schema.names]
    return pa.schema([*schema, *added])


def dataset_of(table: str, stored: DeltaTable) -> Any:
    """Give the Arrow dataset of a table's live files. A column that a file lacks is null."""
    return as_dataset(stored, full_schema(table, stored))
