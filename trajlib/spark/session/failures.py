"""Recognises the failures inside Spark that are the user's to mend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from trajlib.core.errors import ConfigError, DataError, TrajlibError
from trajlib.core.storage import plain_path

CONFLICT = r"(DELTA_CONCURRENT.*|DELTA_PROTOCOL_CHANGED.*|DELTA_METADATA_CHANGED.*)"
STRAY_QUOTE = "STRAY_QUOTE_IN"
UNREADABLE = {
    rf"{STRAY_QUOTE} (\w+:/\S+)": "A quote in it is never closed, and hides the rows after it.",
    r"(?:FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER)\S* .*?file:? (\w+:/.+?)\.\s": (
        "It is corrupt or cut short, or its columns differ from the other files'."
    ),
}
KNOWN: list[tuple[str, type[TrajlibError], str]] = [
    (r"trajlib\.core\.errors\.ConfigError: (.*)", ConfigError, "{}"),
    (r"trajlib\.core\.errors\.\w+: (.*)", TrajlibError, "{}"),  # From inside a worker.
    (
        r"(Master removed our application)",
        TrajlibError,
        "The cluster lost too many executors. Run the dates again.",
    ),
    (r"CANNOT_MERGE_SCHEMAS\S* (.*)", DataError, "The feed's files differ in column types. {}"),
    (
        r"(Unsupported(?:Charset|Encoding)Exception|INVALID_PARAMETER_VALUE.CHARSET)",
        ConfigError,
        "Java does not know the feed's `encoding` by that name. Use one such as windows-1252.",
    ),
    (
        r"(DELTA_CONFIGURE_SPARK_SESSION)",
        ConfigError,
        "The feed is Delta. Set its `format: delta`.",
    ),
    (r"(INVALID_CONF_VALUE.*|Illegal file pattern.*)", ConfigError, "A bad setting: {}"),
    (
        r"(No FileSystem for scheme.*|Class org.apache.hadoop.fs.\S+ not found)",
        ConfigError,
        "Spark lacks the connector for a path in the config: {}",
    ),
    (
        r"(DELTA_CANNOT_CREATE_LOG_PATH.*|Mkdirs failed.*|.*Not a directory.*|"
        r".*Read-only file system.*|.*AccessDenied.*|.*Permission denied.*|.*No space left.*)",
        TrajlibError,
        "A folder cannot be read or written: {}",
    ),
    (
        CONFLICT,
        TrajlibError,
        "Another run got there first: {}",
    ),
]


class UnreadableFileError(DataError):
    """One of a feed's files is broken."""

    def __init__(self, url: str, cause: str) -> None:
        self.file = plain_path(url, is_encoded=True)
        super().__init__(f"Cannot read {self.file}. {cause}")


@contextmanager
def explained() -> Iterator[None]:
    """Turn a known failure's Java stack trace into one message. Others pass unchanged."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        text = str(error)
        for pattern, cause in UNREADABLE.items():
            if found := re.search(pattern, text):
                raise UnreadableFileError(found[1], cause) from None
        for pattern, kind, message in KNOWN:
            if found := re.search(pattern, text):
                raise kind(message.format(found[1].strip())) from None
        raise
