"""Commits one run's files to the Delta tables, through delta-rs.

Each commit is planned on the table as it is, and fails if another has come between. It is then
planned again, so two drivers never overwrite each other blindly, on object storage either.
"""

import contextlib
import datetime
import os
import time
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tenacity
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from trajlib.core import tables
from trajlib.core.delta import LiveFile, live_files, open_delta
from trajlib.core.errors import DataError, TrajlibError
from trajlib.core.storage import is_url, list_below, open_location
from trajlib.roads.network import Network
from trajlib.warehouse.data_files import SKIPPING_COLUMNS, DataFile, Destination, run_of
from trajlib.warehouse.delta import dataset_of, full_schema, table_location
from trajlib.warehouse.ledger import RunRow
from trajlib.warehouse.rejects import undated_to_add
lazy from trajlib.roads.export import edges_table

type Actions = list[AddAction | RemoveAction]

STATISTICS_FOR = "delta.dataSkippingStatsColumns"
KEPT_COMMENT = {"comment": "Kept from the feed, at the trip's first fix."}

retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(CommitFailedError),
    wait=tenacity.wait_random_exponential(0.05, 3),
    stop=tenacity.stop_after_attempt(20),
    reraise=True,
)


class Writer:
    """One run's access to a city's tables. Every commit carries the run's id."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.kept: Mapping[str, pa.DataType] = {}  # The feed's columns that `trips` has too.
        self._system, self._root = open_location(destination.warehouse)
        self._note = CommitProperties({"userMetadata": destination.run_id}, max_commit_retries=0)
        self._has_recorded = False

    def location(self, table: str) -> str:
        """Give a table's folder."""
        return table_location(self.destination.warehouse, table)

    @retried
    def open(self, table: str) -> DeltaTable:
        """Give a table as it is now, making it or adding today's columns if need be."""
        declared = tables.WAREHOUSE[table]
        fields = list(declared.schema)
        if table == "trips":
            fields += [
                pa.field(name, kind, metadata=KEPT_COMMENT) for name, kind in self.kept.items()
            ]
        statistics_for = ",".join(SKIPPING_COLUMNS.get(table, ()))
        stored = open_delta(self.location(table)) or self._create(table, fields, statistics_for)
        present = {field.name.lower() for field in stored.schema().fields}
        if added := [field for field in fields if field.name.lower() not in present]:
            as_deltas = Schema.from_arrow(pa.schema(added)).fields
            stored.alter.add_columns(as_deltas, commit_properties=self._note)
        if not stored.metadata().description:  # One that is there may be its users' own.
            stored.alter.set_table_description(declared.comment, commit_properties=self._note)
        # Earlier releases named one column, and readers would ignore the others' statistics.
        named = stored.metadata().configuration.get(STATISTICS_FOR)
        if named != statistics_for and named in SKIPPING_COLUMNS.get(table, ()):
            changed = {STATISTICS_FOR: statistics_for}
            stored.alter.set_table_properties(changed, commit_properties=self._note)
        return stored

    def _create(self, table: str, fields: list[pa.Field], statistics_for: str) -> DeltaTable:
        declared = tables.WAREHOUSE[table]
        try:
            return DeltaTable.create(
                self.location(table),
                pa.schema(fields),
                partition_by=["city", "date"] if declared.is_partitioned else None,
                description=declared.comment,
                configuration={STATISTICS_FOR: statistics_for} if statistics_for else None,
                commit_properties=self._note,
            )
        except (OSError, DeltaError) as error:
            if (rivals := open_delta(self.location(table))) is not None:
                return rivals
            raise TrajlibError(f"The warehouse cannot be read or written: {error}") from None

    def keep(self, kept: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
        """Take on the feed's kept columns, and give them as `trips` spells them.

        One that `trips` could not take is refused, before any work is done.
        """
        stored = open_delta(self.location("trips")) if kept else None
        known = {f.name.lower(): f for f in pa.schema(stored.schema().to_arrow())} if stored else {}
        spelt = {}
        for name, kind in kept.items():
            field = known.get(name.lower(), pa.field(name, kind))
            if field.type != kind:
                raise DataError(
                    f"The kept column {name} is {kind} in this feed but {field.type} in `trips`. "
                    "Convert it in the feed, or give it a new name."
                )
            spelt[field.name] = kind
        self.kept = spelt
        return spelt

    @retried
    def _commit(self, table: str, plan: Callable[[DeltaTable], Actions | None]) -> None:
        stored = self.open(table)
        if (actions := plan(stored)) is not None:
            stored.create_write_transaction(
                actions,
                "append",
                stored.schema(),
                stored.metadata().partition_columns,
                commit_properties=self._note,
            )

    def _added(self, file: DataFile) -> AddAction:
        partition = _partition_values(self.destination.city, file.date)
        values = partition if tables.WAREHOUSE[file.table].is_partitioned else {}
        return AddAction(file.path, file.size_bytes, values, _now_ms(), True, file.statistics)

    def check_files(self, files: Sequence[DataFile]) -> None:
        """Refuse files that the driver cannot see whole, as on a worker's own disk."""
        paths = [f"{self._root}/{file.table}/{file.path}" for file in files]
        for file, found in zip(files, self._system.get_file_info(paths), strict=True):
            if found.size != file.size_bytes:
                raise TrajlibError(
                    f"A task wrote {found.path}, and the driver does not find it. The warehouse "
                    "must be a URL, or a folder that every machine of the cluster shares."
                )

    def replace_dates(
        self, table: str, files: Sequence[DataFile], claimed: Callable[[], list[datetime.date]]
    ) -> None:
        """Put files in place of the city's, in one commit, for the dates that are still ours."""

        def plan(stored: DeltaTable) -> Actions | None:
            # Asked once the table is open, so that a rival that claims later also commits later.
            # For that, a run with nothing to add or remove commits too.
            if not (dates := claimed()):
                return None
            ours = [file for file in files if file.table == table]
            actions: Actions = [self._added(file) for file in ours if file.date in dates]
            actions += self._removals(stored, lambda file: file.date in dates)
            if table == "rejects":
                undated = [file for file in ours if file.date is None]
                actions += self._replace_undated(stored, undated, dates)
            return actions

        self._commit(table, plan)

    def _removals(self, stored: DeltaTable, is_replaced: Callable[[LiveFile], bool]) -> Actions:
        actions: Actions = []
        for file in live_files(stored):
            if file.city == self.destination.city and is_replaced(file):
                if file.needs_spark_to_remove:
                    raise TrajlibError(f"Spark has just written {file.path}. Run the date again.")
                values = _partition_values(file.city, file.date)
                actions.append(
                    RemoveAction(unquote(file.path), True, _now_ms(), file.size_bytes, values)
                )
        return actions

    def _replace_undated(
        self, stored: DeltaTable, files: Sequence[DataFile], dates: list[datetime.date]
    ) -> Actions:
        """Replace the undated rejects that are filed under these dates."""
        is_undated = (pc.field("city") == self.destination.city) & pc.field("date").is_null()
        is_ours = pc.field("filed_date").isin(dates)
        everything = dataset_of("rejects", stored)
        stale = [
            fragment
            for fragment in everything.get_fragments(is_undated)
            if fragment.count_rows(filter=is_ours)
        ]
        parts = [fragment.to_table(everything.schema, filter=~is_ours) for fragment in stale]
        if files:
            paths = [f"{self._root}/rejects/{file.path}" for file in files]
            new = pq.read_table(paths, filesystem=self._system, partitioning=None)
            parts.append(undated_to_add(new, everything.filter(is_undated), dates))
        stale_paths = {fragment.path for fragment in stale}
        actions = self._removals(stored, lambda file: unquote(file.path) in stale_paths)
        if sum(map(len, parts)):
            rows = pa.concat_tables(parts, promote_options="permissive")
            actions.append(self._added(self.destination.write("rejects", None, rows)))
        return actions

    def add_network(self, network: Network | None) -> None:
        """Add a network's edges unless they are there. With no network, the table is only made."""

        def plan(stored: DeltaTable) -> Actions | None:
            if network is None:
                return None
            is_ours = pc.field("network_id") == network.network_id
            if len(dataset_of("edges", stored).head(1, ["network_id"], is_ours)):
                return None
            return [self._added(self.destination.write("edges", None, edges_table(network)))]

        self._commit("edges", plan)

    @retried
    def record(self, rows: Sequence[RunRow]) -> None:
        """Put these in place of the run's rows in `runs`."""
        stored = self.open("runs")
        # In the table's own schema, whose comments may be an earlier release's or its users'.
        frame = pa.Table.from_pylist(list(rows), full_schema("runs", stored))
        if self._has_recorded:
            ours = f"run_id = '{self.destination.run_id}'"
            write_deltalake(
                stored, frame, mode="overwrite", predicate=ours, commit_properties=self._note
            )
        else:
            write_deltalake(stored, frame, mode="append", commit_properties=self._note)
        self._has_recorded = True

    @retried
    def note_input_files(self, runs: Sequence[RunRow], input_files: Sequence[str]) -> None:
        """Record that some dates' files have changed, and that their fixes have not."""
        noted = pa.Table.from_pylist(list(runs), tables.RUNS).select(["run_id", "date"])
        noted = noted.append_column("input_files", pa.array(input_files, pa.string()))
        is_same = "stored.run_id = noted.run_id AND stored.date = noted.date"
        merge = self.open("runs").merge(
            noted, is_same, "noted", "stored", commit_properties=self._note
        )
        merge.when_matched_update({"input_files": "noted.input_files"}).execute()

    def discard_uncommitted(self, dates: Sequence[datetime.date]) -> None:
        """Delete the run's files that no table took: failed dates', and repeated tasks'."""
        for table in (name for name, kind in tables.WAREHOUSE.items() if kind.is_partitioned):
            stored = open_delta(self.location(table))
            live = {uri.rpartition("/")[2] for uri in stored.file_uris()} if stored else set()
            for date in [*dates, *([None] if table == "rejects" else [])]:
                folder = f"{self._root}/{table}/{self.destination.folder(table, date)}".rstrip("/")
                for file in list_below(self._system, folder):
                    is_ours = run_of(file.base_name) == f"part-{self.destination.run_id}"
                    if is_ours and file.base_name not in live:
                        self._system.delete_file(file.path)
                if stored is None and not is_url(self.destination.warehouse):
                    with contextlib.suppress(OSError):
                        os.removedirs(folder)


def _partition_values(city: str, date: datetime.date | None) -> dict[str, str | None]:
    return {"city": city, "date": str(date) if date else None}


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
