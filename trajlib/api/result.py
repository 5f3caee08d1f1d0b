"""What the Python API returns for a pandas DataFrame: the job's tables as DataFrames."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import geopandas as gpd
lazy import movingpandas as mpd

from trajlib.api.calls import Outcome
from trajlib.core import tables
from trajlib.core.columns import decoded, with_columns
from trajlib.core.errors import ConfigError
from trajlib.core.reasons import REASON_NAMES
from trajlib.fleet.summing import Summing, date_paces, summed_tables, timed
lazy from trajlib.warehouse.conversions import to_geopandas, to_movingpandas

SAMPLE_KEYS = ["trip_id", "vehicle_id", "date", "time", "observed"]
WITH_GEOMETRY = ("trips", "points", "samples", "stays", "map_issues")
ONLY_IN_THE_JOB = ("city", "run_id", "start_zone", "end_zone", "zone")


class Result:
    """Recovered trips. Each DataFrame is built when it is first read.

    The columns are those of the Delta tables, less the ones that only a run of the job has.
    """

    def __init__(self, outcome: Outcome, fixes: pd.DataFrame, summing: Summing) -> None:
        self._summing = summing
        self._outcome = outcome
        self._refused = np.flatnonzero(outcome.found.reason)
        self._refused_fixes = fixes.iloc[self._refused]

    def __repr__(self) -> str:
        answer = self._outcome.rows.answer
        points = len(answer.queries.fix) - (~answer.is_seen).sum()
        counts = f"{answer.trips.size:,} trips, {points:,} points"
        return f"<Result: {counts}, {len(self._refused):,} rejects>"

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row for each kept fix and each inferred point."""
        return _frame(self._outcome.rows.points, edge_id=pd.Int64Dtype())

    @cached_property
    def traversals(self) -> pd.DataFrame:
        """A row for each edge driven, in order."""
        return _frame(self._outcome.rows.traversals)

    @cached_property
    def trips(self) -> pd.DataFrame:
        """A row for each trip."""
        return _frame(self._outcome.rows.trips, occupied=pd.BooleanDtype())

    @cached_property
    def edge_speeds(self) -> pd.DataFrame:
        """A row for each edge and local hour in which it was driven."""
        return _frame(self._summed("edge_speeds"))

    @cached_property
    def map_issues(self) -> pd.DataFrame:
        """A row for each date and place where several vehicles contradict the map."""
        ids = dict.fromkeys(("edge_id", "osm_way_id", "vehicles"), pd.Int64Dtype())
        return _frame(self._summed("map_issues"), **ids)

    @cached_property
    def stays(self) -> pd.DataFrame:
        """A row for each wait of a vehicle."""
        return _frame(self._summed("stays"), edge_id=pd.Int64Dtype(), occupied=pd.BooleanDtype())

    @cached_property
    def vehicle_days(self) -> pd.DataFrame:
        """A row for each vehicle and date on which it was heard."""
        return _frame(self._summed("vehicle_days"), fares=pd.Int64Dtype())

    def _summed(self, table: str) -> pa.Table:
        network = self._outcome.rows.work.recoverer.setup.network
        notes = list(self._outcome.notes(table, 1))
        final = timed(notes, date_paces(notes, network), network, 1)
        parts = [
            rows for name, rows in summed_tables(final, self._summing, network) if name == table
        ]
        return pa.concat_tables(parts) if parts else without_the_jobs(table).empty_table()

    @cached_property
    def rejects(self) -> pd.DataFrame:
        """The input rows that were not used, as they came, with a `reason`."""
        reason = self._outcome.found.reason[self._refused]
        return self._refused_fixes.assign(reason=np.array(REASON_NAMES)[reason])

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each of `points` in each `sample` that was asked for, counted from 0."""
        return _frame(sample_rows(self._outcome))

    def to_geopandas(self, table: str = "trips") -> gpd.GeoDataFrame:
        """Give `trips` or `map_issues` as lines, or `points`, `stays` or `samples` as points."""
        if table not in WITH_GEOMETRY:
            raise ConfigError(f"Only {', '.join(WITH_GEOMETRY)} have geometry, not {table!r}.")
        return to_geopandas(getattr(self, table))

    def to_movingpandas(self) -> mpd.TrajectoryCollection:
        """Give a trajectory for each trip that has two points or more."""
        return to_movingpandas(self.points)


def without_the_jobs(table: str) -> pa.Schema:
    """Give a table's columns as Python has them."""
    fields = tables.WAREHOUSE[table].schema
    return pa.schema((f.name, f.type) for f in fields if f.name not in ONLY_IN_THE_JOB)


def sample_rows(outcome: Outcome) -> pa.Table:
    """Give the rows of `samples`."""
    lon, lat = outcome.samples
    sample, point = np.indices(lon.shape).reshape(2, -1)
    keys = outcome.rows.points.select(SAMPLE_KEYS).take(point)
    return with_columns(keys, sample=sample, lon=lon.ravel(), lat=lat.ravel())


def _frame(rows: pa.Table, **nullable: Any) -> pd.DataFrame:
    """Convert rows, keeping the columns that are named in one of pandas' types with nulls."""

    def series(name: str) -> pd.Series:
        column = decoded(rows[name])
        if name == "date":
            column = column.cast(pa.timestamp("s"))
        return column.to_pandas(
            types_mapper=(lambda _: nullable[name]) if name in nullable else None
        )

    # Arrow's memory is read-only, and users write to their frames.
    return pd.DataFrame({name: series(name) for name in rows.column_names}, copy=True)
