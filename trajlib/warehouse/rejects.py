"""The rows of `rejects`, and how those with no date are stored once however many dates are run."""

import datetime
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import duckdb

from trajlib.core import tables
from trajlib.core.arrays import Ints
from trajlib.core.columns import encoded, to_numpy
from trajlib.core.reasons import REASON_NAMES
from trajlib.core.storage import plain_path
from trajlib.core.trips import NO_TIME
from trajlib.fleet.trip_finding import Found

# Two rows are the same if these are, and they are the same one among such copies.
IDENTITY = """
    reason, source_file, trip_id, vehicle_id, raw_time, raw_lon, raw_lat,
    CASE WHEN reason = 'malformed_row' THEN raw_rest END
"""
NUMBERED = f"""
    SELECT *, ({IDENTITY}, row_number() OVER (PARTITION BY {IDENTITY} ORDER BY raw_rest)) AS key
"""
NOT_STORED_YET = f"""
    SELECT * EXCLUDE key FROM ({NUMBERED} FROM new)
    ANTI JOIN ({NUMBERED} FROM stored) USING (key)
"""


def reject_rows(fixes: pa.Table, found: Found, rows: Ints, kept: Sequence[str]) -> pa.Table:
    """Give some rejected fixes as `rejects` holds them, and the text that was `unread`."""
    refused = fixes.take(rows)
    is_undated = found.time_us[rows] == NO_TIME
    filed_day = to_numpy(refused["filed_day"])
    unread = refused["unread"].cast(pa.string())
    as_they_came = ("trip_id", "vehicle_id", "raw_time", "raw_lon", "raw_lat")
    return pa.table(
        {
            "reason": pa.array(REASON_NAMES).take(found.reason[rows]),
            "source_file": _paths(refused["source_file"]),
            "time": pa.array(found.time_us[rows], tables.TIME, mask=is_undated),
            **{name: refused[name].cast(pa.string()) for name in as_they_came},
            "raw_rest": pc.coalesce(unread, _kept_as_json(refused, kept)),
            "filed_date": pa.array(filed_day.astype(np.int32), pa.date32(), mask=filed_day == 0),
            "date": pa.array(found.day[rows].astype(np.int32), pa.date32(), mask=is_undated),
            "unread": unread,
        }
    )


def _paths(urls: pa.ChunkedArray) -> pa.Array:
    coded = encoded(urls)
    paths = [plain_path(url, is_encoded=True) for url in coded.dictionary.to_pylist()]
    return pa.array(paths, pa.string()).take(coded.indices)


def _kept_as_json(refused: pa.Table, kept: Sequence[str]) -> pa.Array:
    if not kept:
        return pa.nulls(len(refused), pa.string())
    rows = refused.select([f"keep_{i}" for i in range(len(kept))]).rename_columns(list(kept))
    present = ({k: v for k, v in row.items() if v is not None} for row in rows.to_pylist())
    texts = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in present)
    return pa.array(texts, pa.string())


def undated_to_add(new: pa.Table, stored: Any, dates: Sequence[datetime.date]) -> pa.Table:
    """Select the undated rejects that a run of some dates stores.

    They are those filed under its dates, or under none, that are not among another date's.
    """
    filed_date = new["filed_date"].fill_null(dates[0])
    new = new.set_column(new.column_names.index("filed_date"), "filed_date", filed_date)
    new = new.filter(pc.field("filed_date").isin(dates))
    others = stored.filter(~pc.field("filed_date").isin(dates))
    if not len(new) or not len(others.head(1, columns=["reason"])):
        return new
    database = duckdb.connect()
    database.register("new", new)
    database.register("stored", others)
    return database.sql(NOT_STORED_YET).to_arrow_table().cast(new.schema)
