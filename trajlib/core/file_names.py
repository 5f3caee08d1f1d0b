"""What a file's name says: its format, and perhaps its vehicle or trip."""

import re

from trajlib.core.errors import DataError

COMPRESSED = r"\.(?:gz|bz2|zst|zstd|lz4|snappy|deflate)"
FORMATS = {"parquet": "parquet", "pq": "parquet", "json": "json", "jsonl": "json", "ndjson": "json"}
UNREADABLE = {
    **dict.fromkeys(("xls", "xlsx", "ods"), "is a workbook. Save it as CSV"),
    **dict.fromkeys(("zip", "7z", "rar", "tar", "tgz", "xz"), "is an archive. Unpack it"),
}
ID_FIELD = r"\{(vehicle|trip)\}"


def is_compressed(file: str) -> bool:
    """Tell whether Spark will decompress a file."""
    return bool(re.search(f"{COMPRESSED}$", file))


def format_of(file: str) -> str:
    """Name a file's format by its ending. Whatever has no known ending is CSV."""
    ending = re.sub(f"{COMPRESSED}$", "", file.lower()).rpartition(".")[2]
    if ending in UNREADABLE:
        raise DataError(f"{file} {UNREADABLE[ending]}, or leave it out of the feed's `path`.")
    return FORMATS.get(ending, "csv")


def id_roles(file_name: str | None) -> list[str]:
    """List the ids in a template such as `taxi_{vehicle}.txt`, in order."""
    return re.findall(ID_FIELD, file_name or "")


def id_pattern(file_name: str) -> str:
    """Turn a template into a regular expression for a path, in the syntax of Python and Java."""
    texts = re.split(ID_FIELD, file_name)[::2]
    parts = ("[^/]*?".join(map(re.escape, text.split("*"))) for text in texts)
    return f"(?i)/{'([^/]+?)'.join(parts)}(?:{COMPRESSED})?$"
