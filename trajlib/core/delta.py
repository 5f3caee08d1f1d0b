"""Opens one Delta table through delta-rs, with no Java."""

import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyarrow import fs

from trajlib.core.errors import DataError
from trajlib.core.storage import is_url, open_location


def open_delta(location: str) -> DeltaTable | None:
    """Give a table as it is now, or None if it has never been written."""
    # delta-rs would make the folder that it was asked to read.
    if not is_url(location) and not Path(location).exists():
        return None
    try:
        return DeltaTable(location)
    except TableNotFoundError:
        return None
    except (OSError, DeltaError) as error:
        raise DataError(f"Cannot read {location}: {error}") from None


def as_dataset(stored: DeltaTable, schema: pa.Schema | None = None) -> Any:
    """Give the Arrow dataset of any Delta table."""
    # delta-rs's own file system calls back into Python, and a scan that is still reading ahead
    # when Python exits then hangs the process for ever.
    location = stored.table_uri
    system, root = open_location(unquote(location) if location.startswith("file:") else location)
    return stored.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(root, system), schema=schema)


class LiveFile(NamedTuple):
    """A file of a table as it is now. An unpartitioned table's have no city or date."""

    path: str  # As the log spells it: a URL from the table's folder.
    size_bytes: int
    city: str | None
    date: datetime.date | None

    @property
    def needs_spark_to_remove(self) -> bool:
        """Whether Spark left a city's letters unescaped in the log.

        delta-rs would escape them in its removal, which then matches nothing.
        """
        return not self.path.isascii()


def live_files(stored: DeltaTable) -> list[LiveFile]:
    """List a table's files."""
    actions = pa.table(stored.get_add_actions(flatten=True))
    names = ("path", "size_bytes", "partition.city", "partition.date")
    nulls = [None] * len(actions)
    columns = (actions[n].to_pylist() if n in actions.column_names else nulls for n in names)
    return [LiveFile(*values) for values in zip(*columns, strict=True)]
