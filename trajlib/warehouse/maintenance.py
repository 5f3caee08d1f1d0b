"""Compacts the tables' small files, and deletes the files that no reader can still need."""

import datetime
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from deltalake import DeltaTable, WriterProperties

from trajlib.core import tables
from trajlib.core.clocks import DAY
from trajlib.core.delta import live_files, open_delta
from trajlib.core.errors import DataError
from trajlib.core.storage import list_below, open_location
from trajlib.warehouse.data_files import run_of
from trajlib.warehouse.delta import table_location
from trajlib.warehouse.writer import retried

# Larger files are left alone, since queries skip them by their vehicles and hours.
COMPACTED_BYTES = 2 << 20
RETENTIONS = {"delta.deletedFileRetentionDuration": 7, "delta.logRetentionDuration": 30}
# A job whose last file is younger than this may still be going to commit all of them.
LONGEST_PAUSE = DAY


def maintain(warehouse: str, history: Mapping[str, str], keep_days: float) -> Iterator[str]:
    """Go through the tables of every city in a warehouse, and say what was done to each.

    `history` gives the prepared history's tables, by the names to call them by.
    """
    locations = {name: table_location(warehouse, name) for name in tables.WAREHOUSE} | dict(history)
    found = {name: location for name, location in locations.items() if open_delta(location)}
    if not found:
        raise DataError(f"There are no tables in {warehouse}.")
    for name, location in found.items():
        _retain(location, keep_days)
        done = []
        if name in tables.WAREHOUSE:  # The history is written whole, in row groups for training.
            done.append("{numFilesRemoved} files made {numFilesAdded}".format(**_compact(location)))
        done.append(f"{_delete_unneeded(location, keep_days * DAY)} deleted")
        yield f"{name}: {'; '.join(done)}"


@retried
def _retain(location: str, keep_days: float) -> None:
    """Have Delta remember replaced files for as long as we keep them. It obeys only these."""
    stored = DeltaTable(location)
    properties = stored.metadata().configuration
    wanted = {
        key: f"interval {int(keep_days) + 1} days"
        for key, default_days in RETENTIONS.items()
        if _days(properties.get(key, f"{default_days} days")) < keep_days
    }
    if wanted:
        stored.alter.set_table_properties(wanted)


def _days(interval: str) -> float:
    count, unit = interval.lower().removeprefix("interval").split()[:2]
    return float(count) * {"week": 7, "day": 1, "hour": 1 / 24}.get(unit.rstrip("s"), 0)


@retried
def _compact(location: str) -> dict[str, Any]:
    stored = DeltaTable(location)
    left_alone = {file.city for file in live_files(stored) if file.needs_spark_to_remove}
    return stored.optimize.compact(
        [("city", "!=", city) for city in left_alone] or None,
        target_size=COMPACTED_BYTES,
        writer_properties=WriterProperties(compression="ZSTD"),
    )


def _delete_unneeded(location: str, keep: datetime.timedelta) -> int:
    """Delete files that were replaced longer ago than `keep`, and those that were never committed.

    Delta's own VACUUM would judge by the age of a file once it had forgotten when it was replaced.
    """
    now = datetime.datetime.now(datetime.UTC)
    system, root = open_location(location)
    # Listed first, so that whatever is committed meanwhile is seen to be live.
    files = [file for file in list_below(system, root) if _is_data(file.path.removeprefix(root))]
    live = {uri.rpartition("/")[2] for uri in DeltaTable(location).file_uris()}
    replaced_at, log_begins_at = _read_log(system, root)
    last_written: dict[str, datetime.datetime] = defaultdict(lambda: now - 36_500 * DAY)
    for file in files:
        last_written[run_of(file.base_name)] = max(last_written[run_of(file.base_name)], file.mtime)

    def is_unneeded(file: Any) -> bool:
        if file.base_name in replaced_at:
            return replaced_at[file.base_name] <= now - keep
        if log_begins_at and file.mtime < log_begins_at > now - keep:
            return False  # It may have been replaced just before the log begins.
        return last_written[run_of(file.base_name)] < now - LONGEST_PAUSE

    unneeded = [file for file in files if file.base_name not in live and is_unneeded(file)]
    for file in unneeded:
        system.delete_file(file.path)
    return len(unneeded)


def _is_data(path: str) -> bool:
    return path.endswith(".parquet") and "/_" not in path


def _read_log(
    system: Any, root: str
) -> tuple[dict[str, datetime.datetime], datetime.datetime | None]:
    """Give when each file was replaced, by name, and when the log begins if it has been cut."""
    commits = [
        file
        for file in list_below(system, f"{root}/_delta_log")
        if file.base_name.removesuffix(".json").isdigit()
    ]
    commits.sort(key=lambda file: file.base_name)
    replaced_at = {}
    for commit in commits:
        with system.open_input_stream(commit.path) as stream:
            actions = map(json.loads, stream.read().splitlines())
        for removed in filter(None, (action.get("remove") for action in actions)):
            time_s = (removed.get("deletionTimestamp") or commit.mtime_ns / 1e6) / 1000
            name = unquote(removed["path"]).rpartition("/")[2]
            replaced_at[name] = datetime.datetime.fromtimestamp(time_s, datetime.UTC)
    is_cut = int(commits[0].base_name.removesuffix(".json")) > 0
    return replaced_at, commits[0].mtime if is_cut else None
