"""Looks into a feed's files through Hadoop, which decompresses them as Spark will."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from trajlib.core.errors import DataError
from trajlib.core.storage import for_spark

HEAD_BYTES = 1 << 16
HEADS_AT_A_TIME = 100


def _java(spark: SparkSession, name: str) -> Any:
    """Look a class up in one step. Going there by dots costs a failed search at each."""
    return getattr(spark._jvm, f"org.apache.{name}")


def _hadoop(spark: SparkSession, location: str) -> tuple[Any, Any]:
    """Give Hadoop's file system and path for a location."""
    path = _java(spark, "hadoop.fs.Path")(for_spark(location))
    return path.getFileSystem(_settings(spark)), path


def _settings(spark: SparkSession) -> Any:
    return spark._jsc.hadoopConfiguration()


def literal(location: str) -> str:
    """Keep Spark from reading a name as a glob, or on another file system."""
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", for_spark(location))


def read_heads(spark: SparkSession, files: Sequence[str], encoding: str) -> Iterator[str]:
    """Give the start of each text file, decompressed as Spark would."""
    # A feed may have a file for each of 10,000 vehicles. Each lookup in Java takes milliseconds,
    # and each long answer from it tens, so heads are gathered there and fetched together.
    path_of = _java(spark, "hadoop.fs.Path")
    settings = _settings(spark)
    # Spark's own opener, since Hadoop's zstd codec needs a native library that Spark does not ship.
    open_stream = _java(spark, "spark.io.HadoopCodecStreams").createInputStream
    copy = _java(spark, "commons.io.IOUtils").copyLarge
    for start in range(0, len(files), HEADS_AT_A_TIME):
        gathered = _java(spark, "commons.io.output.ByteArrayOutputStream")()
        ends = [0]
        for file in files[start : start + HEADS_AT_A_TIME]:
            try:
                with contextlib.closing(open_stream(settings, path_of(for_spark(file)))) as stream:
                    ends.append(ends[-1] + copy(stream, gathered, 0, HEAD_BYTES))
            except Py4JJavaError as error:
                cause = error.java_exception.getMessage()
                raise DataError(f"Cannot read {file}: {cause}") from None
            # Hadoop has its own framing for these, and finds no data in the standard one.
            if ends[-1] == ends[-2] and file.endswith((".lz4", ".snappy")):
                raise DataError(f"Cannot decompress {file}. Recompress it as .zst or .gz.")
        heads = gathered.toString("ISO-8859-1").encode("latin-1")  # py4j is slow with bytes.
        for first, end in itertools.pairwise(ends):
            yield heads[first:end].decode(encoding, errors="replace").removeprefix("\ufeff")


def parquet_schema_text(spark: SparkSession, file: str) -> str:
    """Give a Parquet file's own description of its columns."""
    reader = _java(spark, "parquet.hadoop.ParquetFileReader")
    footer = reader.readFooter(_settings(spark), _hadoop(spark, file)[1])
    return str(footer.getFileMetaData().getSchema().toString())
