"""Reads CSV, JSON Lines, Parquet and Delta into one shape, with no value converted yet.

That shape has a column for each role in the config (`time`, `lon`, …) and each kept column
(`keep_0`, …), `malformed` for a line that did not parse, `source_file`, and a `position` that
rises through that file.
"""

import contextlib
import functools
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from pyarrow.fs import FileInfo
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StringType, StructField, StructType

from trajlib.config.feed import FeedConfig
from trajlib.core import file_names
from trajlib.core.errors import DataError
from trajlib.core.listing import exists
from trajlib.core.names import plain
from trajlib.core.storage import for_spark
from trajlib.feeds.csv_layout import Layout, find_layout, missing_columns, swallowed_row
from trajlib.spark.feed import heads
from trajlib.spark.session.failures import STRAY_QUOTE
from trajlib.spark.session.start import check_delta_jars
lazy from trajlib.core.delta import live_files, open_delta

MALFORMED = "_trajlib_malformed"
USUAL_COMPRESSION = 5
ROW_IN_TASK_MASK = (1 << 33) - 1
ROWS_PER_BYTE_BITS = 8


class Source(NamedTuple):
    """A feed's rows, and roughly how many bytes they would take as text."""

    rows: DataFrame
    text_bytes: int


def open_delta_feed(spark: SparkSession, location: str, is_wanted: Column) -> DataFrame:
    """Open some of a Delta table's partitions."""
    check_delta_jars()
    return spark.read.format("delta").load(for_spark(location)).where(is_wanted)


def read_delta(rows: DataFrame, feed: FeedConfig, location: str) -> Source:
    """Read what `open_delta_feed` gave."""
    stored = open_delta(location)
    wanted = {url.rpartition("/")[2] for url in rows.inputFiles()}
    live = live_files(stored) if stored else []
    stored_bytes = sum(file.size_bytes for file in live if file.path.rpartition("/")[2] in wanted)
    return Source(_by_role(rows, feed, location), stored_bytes * USUAL_COMPRESSION)


def read_files(
    spark: SparkSession, feed: FeedConfig, location: str, found: dict[str, FileInfo]
) -> Source | None:
    """Read some of the files that were found at a location."""
    if not found:
        return None
    rows: DataFrame | None
    if odd := [file for file in found if ":" in file.rpartition("/")[2]]:
        raise DataError(f"Spark cannot open a file with a colon in its name. Rename {odd[0]}.")
    kinds = {feed.format} if feed.format else set(map(file_names.format_of, found))
    for file in found if feed.file_name else ():
        if not re.search(file_names.id_pattern(feed.file_name or ""), file):
            raise DataError(f"{file} is not named like the feed's `file_name`, {feed.file_name}.")
    if kinds == {"csv"}:
        rows = _read_csv(spark, feed, list(found))
    elif kinds == {"json"}:
        rows = _read_json(spark, feed, list(found))
    elif kinds == {"parquet"}:
        rows = _read_parquet(spark, feed, location, list(found))
    else:
        raise DataError(f"{location} mixes {' and '.join(sorted(kinds))} files. Use a glob.")
    if rows is None:
        return None
    is_packed = kinds == {"parquet"} or file_names.is_compressed(next(iter(found)))
    return Source(
        rows,
        sum(file.size for file in found.values()) * (USUAL_COMPRESSION if is_packed else 1),
    )


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """Stack frames. A column that one lacks is null there."""
    return functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def _texts(names: Sequence[str]) -> StructType:
    return StructType([StructField(name, StringType()) for name in (*names, MALFORMED)])


def _quoted(name: str) -> Column:
    return F.col(f"`{name.replace('`', '``')}`")


def _locate(wanted: str, present: Sequence[str], where: str) -> int:
    """Find a column by its exact name, or else by its plain one."""
    exact = [i for i, name in enumerate(present) if name == wanted]
    found = exact or [i for i, name in enumerate(present) if plain(name) == plain(wanted)]
    if not found:
        raise missing_columns(where, [wanted], [name for name in present if name != MALFORMED])
    if len(found) > 1:
        raise DataError(f"{where} has {len(found)} columns called {wanted}. Rename all but one.")
    return found[0]


def _by_role(
    rows: DataFrame, feed: FeedConfig, where: str, header: Sequence[str] | None = None
) -> DataFrame:
    present = rows.columns
    roles = [
        _quoted(present[_locate(name, header or present, where)]).alias(role)
        for role, name in feed.column_names.items()
    ]
    malformed = F.col(MALFORMED) if MALFORMED in present else F.lit(None).cast("string")
    metadata = rows.metadataColumn("_metadata")
    source_file = metadata["file_path"]
    # A task numbers its rows from 0, and each part of a large file has a task of its own.
    row_in_task = F.monotonically_increasing_id().bitwiseAND(ROW_IN_TASK_MASK)
    position = F.shiftleft(metadata["file_block_start"], ROWS_PER_BYTE_BITS) + row_in_task
    for group, role in enumerate(file_names.id_roles(feed.file_name), 1):
        pattern = file_names.id_pattern(feed.file_name or "")
        roles.append(F.regexp_extract(_decoded(source_file), pattern, group).alias(role))
    return rows.select(
        *roles,
        malformed.alias("malformed"),
        source_file.alias("source_file"),
        position.alias("position"),
    )


def _decoded(url: Column) -> Column:
    """Give the path of a file that Spark reports as a URL."""
    return F.url_decode(F.replace(url, F.lit("+"), F.lit("%2B")))  # A plus sign is not a space.


def _read_csv(spark: SparkSession, feed: FeedConfig, paths: list[str]) -> DataFrame | None:
    by_layout: dict[Layout, list[str]] = {}
    wanted = feed.column_names.values()
    for file, head in zip(paths, heads.read_heads(spark, paths, feed.encoding), strict=True):
        if head.strip():
            layout = find_layout(file, head, wanted, feed.separator, feed.header)
            by_layout.setdefault(layout, []).append(file)
    frames = [_read_layout(spark, feed, layout, alike) for layout, alike in by_layout.items()]
    return union(frames) if frames else None


def _read_layout(
    spark: SparkSession, feed: FeedConfig, layout: Layout, paths: list[str]
) -> DataFrame:
    cells = [f"_c{i}" for i in range(len(layout.header))]
    # Cutting a file into lines at its bytes is faster, lets tasks share it, and limits the harm
    # of a stray quote to its own line.
    spans_lines = layout.has_line_breaks or len("\n".encode(feed.encoding)) > 1
    lines = spark.read.csv(
        [heads.literal(path) for path in paths],
        _texts(cells),
        sep=layout.separator,
        encoding=feed.encoding,
        multiLine=spans_lines,
        escape='"',
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        columnNameOfCorruptRecord=MALFORMED,
    )
    # Spark can skip only a first line, and joined files repeat their header further down.
    time = _locate(feed.columns.time, layout.header, paths[0])
    is_header = F.col(cells[time]).eqNullSafe(layout.header[time])
    is_blank = F.coalesce(*cells).isNull()
    is_title = F.coalesce(F.col("_c0").isin(list(filter(None, layout.titles))), F.lit(False))
    is_title &= ~F.coalesce(F.col(cells[time]).rlike(r"^\d"), F.lit(False)) | F.lit(time == 0)
    is_wanted = ~(is_header | is_blank | is_title)
    if spans_lines:
        swallowed = swallowed_row(layout.separator, len(cells))
        has_rows = F.exists(F.array(*cells), lambda cell: cell.rlike(swallowed))
        file = lines.metadataColumn("_metadata")["file_path"]
        refusal = F.raise_error(F.concat(F.lit(f"{STRAY_QUOTE} "), file, F.lit(" ")))
        is_wanted = F.when(has_rows, refusal).otherwise(is_wanted)
    return _by_role(lines.where(is_wanted), feed, paths[0], layout.header)


def _read_json(spark: SparkSession, feed: FeedConfig, paths: list[str]) -> DataFrame | None:
    keys: dict[str, None] = {}
    (head,) = heads.read_heads(spark, paths[:1], feed.encoding)
    for line in head.split("\n"):
        with contextlib.suppress(ValueError, AttributeError):
            keys |= dict.fromkeys(json.loads(line).keys())
    if not keys and head.strip() and len(head) < heads.HEAD_BYTES // 2:
        raise DataError(f"{paths[0]} is not JSON Lines, which has one object on each line.")
    # A key may be absent from the first lines. If it is from all, the rejects will say so.
    spelling = {plain(key): key for key in keys}
    names = {
        name if name in keys else spelling.get(plain(name), name): None
        for name in feed.column_names.values()
    }
    lines = spark.read.json(
        [heads.literal(path) for path in paths],
        _texts(list(names)),
        encoding=None if feed.encoding == "UTF-8" else feed.encoding,
        lineSep=None if feed.encoding == "UTF-8" else "\n",  # Spark asks for it with any other.
        columnNameOfCorruptRecord=MALFORMED,
    )
    return _by_role(lines, feed, paths[0])


def _read_parquet(
    spark: SparkSession, feed: FeedConfig, location: str, paths: list[str]
) -> DataFrame:
    spark.conf.set("spark.sql.timeType.enabled", True)  # For a time of day of Parquet's own type.
    reader = spark.read.option("mergeSchema", True)
    if "=" in paths[0].rpartition("/")[0] and exists(location):
        reader = reader.option("basePath", for_spark(location))  # Folder names hold columns too.
    rows = _by_role(reader.parquet(*map(heads.literal, paths)), feed, location)
    if not isinstance(rows.schema["time"].dataType, LongType):
        return rows

    # Spark reads pandas' nanosecond times as bare numbers, which hides whether they have a zone.
    def is_zoneless(path: str) -> bool:
        described = heads.parquet_schema_text(spark, path)
        zoneless = re.findall(r"int64 (.+) \(TIMESTAMP\(NANOS,false\)\)", described)
        return plain(feed.columns.time) in map(plain, zoneless)

    kinds = set(map(is_zoneless, paths))
    if len(kinds) > 1:
        raise DataError(
            f"{location} mixes files whose times have a zone with files whose have none."
        )
    if not kinds.pop():
        return rows
    return rows.withColumn("time", F.expr("timestamp_micros(time div 1000)").cast("timestamp_ntz"))
