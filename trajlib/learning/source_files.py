"""Tells whether the files that a history was prepared from have changed."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pyarrow import fs

from trajlib.core.errors import DataError
from trajlib.core.listing import is_visible, list_files, split_glob
from trajlib.core.storage import open_location

FILES_AT_A_TIME = 16


def contents(pattern: str) -> list[tuple[str, str]]:
    """List files by name and a mark of their content. Copying a local folder changes neither."""
    # A Delta table can lose rows by a change to its log alone.
    files = list_files(pattern, lambda path: is_visible(path) or path.endswith("/_delta_log"))
    folder, _ = split_glob(pattern)
    system, _ = open_location(folder)
    names = (location.removeprefix(folder) or file.base_name for location, file in files.items())
    try:
        with ThreadPoolExecutor(FILES_AT_A_TIME) as threads:
            return list(
                zip(names, threads.map(partial(_mark, system), files.values()), strict=True)
            )
    except OSError as error:
        raise DataError(f"Cannot read {pattern}: {error}") from None


def _mark(system: Any, file: fs.FileInfo) -> str:
    """Give a local file's checksum. For a remote one, trust the server's ETag, or else its time."""
    if isinstance(system, fs.LocalFileSystem):
        with open(file.path, "rb") as stream:  # noqa: PTH123
            return hashlib.file_digest(stream, "sha256").hexdigest()
    with system.open_input_file(file.path) as stream:
        etag = stream.metadata().get("ETag")
    return f"{file.size} {etag.decode() if etag else file.mtime_ns}"
