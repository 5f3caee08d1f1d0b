"""A feed's rows on their way through Spark, with their values as they came."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import (
    BinaryType,
    DataType,
    DoubleType,
    FloatType,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from trajlib.core.columns import decoded
from trajlib.feeds import readings
from trajlib.feeds.fixes import (
    NEAR_ROWS,
    FeedRules,
    near_repeated_hours,
    order_of_passes,
    parse_fixes,
    parse_times,
)
from trajlib.feeds.values import NO_ID_WORDS
from trajlib.fleet.holdout import RANKS
from trajlib.spark.feed.formats import union
from trajlib.spark.feed.vehicle_keys import ALIASES, build_vehicle_key, find_key_aliases

BYTES_PER_TASK = 32 << 20
# Below this, a second Python worker takes longer to start than it saves.
BYTES_FOR_ONE_TASK = 256 << 10
# Columns that are the same in every variant.
SHARED = ("malformed", "source_file", "position", "filed_day", "key", "rank")


def in_plain_types(rows: DataFrame, kept: Collection[str] = ()) -> DataFrame:
    """Make text of all but floats and timestamps. Integers with nulls would not survive pandas."""

    def is_plain(name: str, kind: DataType) -> bool:
        is_exact = isinstance(kind, DoubleType | FloatType | TimestampType | TimestampNTZType)
        return name in SHARED or name in kept or (is_exact and not name.startswith("keep_"))

    def to_text(name: str, kind: DataType) -> Column:
        if name == "point" and isinstance(kind, BinaryType):
            return F.hex(name)
        if name == "point" and isinstance(kind, StructType):
            return F.to_json(name)  # A cast would drop the names of the coordinates.
        return F.col(name).cast("string")

    fields = rows.schema.fields
    return rows.withColumns(
        {f.name: to_text(f.name, f.dataType) for f in fields if not is_plain(f.name, f.dataType)}
    )


def id_text(rows: DataFrame, role: str) -> Column:
    """Give rows' ids as `read_ids` does."""
    value = F.col(role)
    text = F.trim(value.cast("string"))
    if isinstance(rows.schema[role].dataType, DoubleType | FloatType):
        text = F.coalesce(
            F.when(value == F.rint(value), value.try_cast("long").cast("string")), text
        )
    return text


def _read_id_columns(rows: DataFrame) -> list[Column]:
    """Return the rows' `trip_id` and `vehicle_id`, which are null where there is none."""
    texts = {role: id_text(rows, role) for role in ("trip", "vehicle")}
    return [
        F.when(~text.isin(*NO_ID_WORDS), text).alias(f"{role}_id") for role, text in texts.items()
    ]


@dataclasses.dataclass(frozen=True)
class RawRows:
    """Rows of one or more variants: days whose columns differ in type."""

    variants: list[DataFrame]
    rules: FeedRules

    @property
    def parser(self) -> Parser:
        """What a task needs to read them."""
        return Parser(self.rules, len(self.variants))

    def stacked(self, variants: list[DataFrame] | None = None) -> DataFrame:
        """Give them as one frame, in which each variant has columns of its own."""
        variants = variants or self.variants
        if len(variants) == 1:
            return variants[0]
        return union(
            [
                rows.withColumnsRenamed(
                    {name: f"{name}@{number}" for name in rows.columns if name not in SHARED}
                ).withColumn("variant", F.lit(number))
                for number, rows in enumerate(variants)
            ]
        )

    def shuffled(self, partitions: int, *, with_rank: bool = False) -> DataFrame:
        """Bring all the rows of each named trip, or else of each vehicle, to one task.

        `with_rank` keeps the holdout's hash of that id, which only several partitions need.
        """
        if partitions == 1:
            return self.stacked().coalesce(1)
        role = "trip" if self.rules.trips_are_named else "vehicle"
        keyed = []
        for rows in self.variants:
            # Rows that can join no trip are spread out, so that a heap of them overloads no task.
            no_rank = RANKS + F.col("position")
            rank = F.coalesce(F.crc32(id_text(rows, role).cast("binary")), no_rank)
            keyed.append(self._with_key(rows.withColumn("rank", rank)))
        shuffled = self.stacked(keyed).repartition(partitions, "key").drop("key")
        return shuffled if with_rank else shuffled.drop("rank")

    def _with_key(self, rows: DataFrame) -> DataFrame:
        """Add the shuffle's `key`: the `rank`, or the vehicle if trip ids may be placeholders."""
        if self._key_aliases is None:
            return rows.withColumn("key", F.col("rank"))
        aliases = rows.sparkSession.createDataFrame(self._key_aliases)
        rows = rows.withColumn("own_key", build_vehicle_key(*_read_id_columns(rows)))
        rows = rows.join(F.broadcast(aliases), "own_key", "left")
        key = F.coalesce("shared_key", "own_key", F.col("rank").cast("string"))
        return rows.withColumn("key", key).drop(*ALIASES.names)

    @cached_property
    def _key_aliases(self) -> pa.Table | None:
        has_vehicles = all("vehicle" in rows.columns for rows in self.variants)
        if not (self.rules.trips_are_named and has_vehicles):
            return None
        return find_key_aliases(
            union([rows.select(_read_id_columns(rows)) for rows in self.variants])
        )

    def with_passes(self) -> RawRows:
        """Look first at the order of the rows, which tells a repeated hour's passes apart."""
        kinds = (rows.schema["time"].dataType for rows in self.variants)
        if self.rules.time_format.startswith("epoch") or all(k == TimestampType() for k in kinds):
            return self
        unneeded = ("occupied", *readings.ROLES)
        timed = self.stacked([rows.drop(*unneeded) for rows in self.variants])
        near = timed.mapInArrow(partial(_near_rows, self.parser), from_arrow_schema(NEAR_ROWS))
        passes = order_of_passes(near.toArrow())
        return dataclasses.replace(self, rules=self.rules._replace(passes=passes))


@dataclasses.dataclass(frozen=True)
class Parser:
    """Reads `RawRows` in a task."""

    rules: FeedRules
    variants: int

    def fixes(self, rows: pa.Table) -> pa.Table:
        """Give what `parse_fixes` gives."""
        return self._by_variant(rows, parse_fixes)

    def times(self, rows: pa.Table) -> pa.Table:
        """Give what `parse_times` gives."""
        return self._by_variant(rows, parse_times)

    def _by_variant(self, rows: pa.Table, parse: Any) -> pa.Table:
        if self.variants == 1:
            return parse(rows, self.rules)
        parts = []
        for number in range(self.variants):
            names = [n for n in rows.column_names if n in SHARED or n.endswith(f"@{number}")]
            own = rows.filter(pc.field("variant") == number).select(names)
            fixes = parse(
                own.rename_columns([name.partition("@")[0] for name in names]), self.rules
            )
            columns = {
                name: column.cast(pa.string()) if name.startswith("raw_") else decoded(column)
                for name, column in zip(fixes.column_names, fixes.columns, strict=True)
            }
            parts.append(pa.table(columns))
        return pa.concat_tables(parts, promote_options="permissive")


def partitions_for(text_bytes: int, cores: int) -> int:
    """Choose the number of tasks, so that each can hold its rows and all cores finish together."""
    if text_bytes <= BYTES_FOR_ONE_TASK:
        return 1
    return cores * math.ceil(text_bytes / (cores * BYTES_PER_TASK))


def _near_rows(parser: Parser, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        timed = parser.times(pa.Table.from_batches([batch]))
        yield from near_repeated_hours(timed, parser.rules.timezone).to_batches()
