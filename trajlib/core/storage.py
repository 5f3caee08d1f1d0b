"""Where a path points, and how files there are opened and written without Spark.

A path with no scheme is on the local disk, for Spark too, whatever its `fs.defaultFS` is.
"""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

lazy import pyarrow as pa
lazy from pyarrow import fs

from trajlib.core.errors import ConfigError

# Databricks mounts its file system on every machine.
MOUNTED = {"file": "/", "dbfs": "/dbfs/"}
WITHOUT_FOLDERS = ("s3", "gcs")


def is_url(location: str) -> bool:
    """Tell a location with a scheme from a local path."""
    return re.match(r"[A-Za-z][\w+.-]+:/", location) is not None


def resolve(location: str | os.PathLike[str], folder: Path | None = None) -> str:
    """Give a URL as it is, and anything on this machine as an absolute path."""
    text = os.fspath(location)
    if not is_url(text):
        return os.path.normpath((folder or Path.cwd()) / Path(text).expanduser())
    scheme, _, rest = text.partition(":")
    return os.path.normpath(MOUNTED[scheme] + rest.lstrip("/")) if scheme in MOUNTED else text


def for_spark(location: str) -> str:
    """Spell a location so that Spark finds the same place as we do."""
    return location if is_url(location) else f"file:{resolve(location)}"


def open_location(location: str) -> tuple[Any, str]:
    """Give a location's file system, and its path there."""
    location = resolve(location)
    if not is_url(location):
        return fs.LocalFileSystem(), location
    if location.startswith(("s3://", "s3a://")) and "AWS_ENDPOINT_URL" in os.environ:
        # `from_uri` would ask Amazon for the region of a bucket that is not Amazon's.
        system = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
        return system, location.partition("://")[2].rstrip("/")
    try:
        return fs.FileSystem.from_uri(location.replace("s3a://", "s3://"))
    except (pa.ArrowException, OSError) as error:
        raise ConfigError(
            f"Cannot open {location}: {error}. Use a local or mounted path, or one that begins "
            "with s3a://, gs://, abfss:// or hdfs://."
        ) from None


def make_parent(system: Any, path: str) -> None:
    """Make a file's folder, where there are such things."""
    if system.type_name not in WITHOUT_FOLDERS:
        system.create_dir(path.rpartition("/")[0] or "/")


def list_below(system: Any, folder: str) -> list[Any]:
    """Give Arrow's description of each file in or below a folder, which may not exist."""
    found = system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
    return [file for file in found if file.is_file]


@contextlib.contextmanager
def written_whole(system: Any, path: str) -> Iterator[str]:
    """Give a hidden path to write to, and move it into place, so that no reader sees half."""
    folder, _, name = path.rpartition("/")
    unfinished = f"{folder}/.{secrets.token_hex(4)}-{name}"
    try:
        yield unfinished
        system.move(unfinished, path)
    except BaseException:
        with contextlib.suppress(OSError):
            system.delete_file(unfinished)
        raise


def write_whole(system: Any, path: str, content: bytes) -> None:
    """Write some bytes as one file."""
    make_parent(system, path)
    with written_whole(system, path) as unfinished, system.open_output_stream(unfinished) as stream:
        stream.write(content)


def plain_path(url: str, *, is_encoded: bool = False) -> str:
    """Spell a file one way, whether Hadoop or Spark named it."""
    return re.sub("^file:/+", "/", unquote(url) if is_encoded else url)
