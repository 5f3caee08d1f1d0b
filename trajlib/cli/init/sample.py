"""Reads the start of a feed as text, with no config to say how."""

import contextlib
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trajlib.core import file_names
from trajlib.core.errors import DataError
from trajlib.feeds.csv_layout import SEPARATORS, advice_on_text, likeliest_split
from trajlib.feeds.values import NO_ID_WORDS

MOST_BYTES = 96 << 20
MOST_ROWS = 2_000_000
MOST_FILES = 100
# A cell that no header would have: numbers, a date, a time of day, a list or a WKT point.
VALUE = re.compile(
    r"\(?[-+\N{MINUS SIGN}]?[\d.,]+([,; ]+-?[\d.,]+)?\)?$|\d+[-/.:]\w+[-/.:]\d|\d\d?:\d\d|\["
    r"|(SRID=\d+;)?(?i:POINT) ?Z? ?\(-?\d"
)
MAX_WKB_POINT_BYTES = 41


class Sample(NamedTuple):
    """Some rows, indexed by the number of their file. Every value is text or missing."""

    rows: pd.DataFrame
    is_whole: bool
    separator: str | None = None
    has_header: bool = True
    files: tuple[Path, ...] = ()  # Those that the index of `rows` numbers.


def read_sample(files: Sequence[Path], given: Mapping[str, Any]) -> Sample:
    """Read the first files that are alike, following whichever of a feed's settings are given."""
    first = _read_file(files[0], given)
    parts = [first]
    read_files = [files[0]]
    read_bytes = files[0].stat().st_size
    for file in files[1:MOST_FILES]:
        if read_bytes > MOST_BYTES or sum(len(part.rows) for part in parts) > MOST_ROWS:
            break
        read_bytes += file.stat().st_size
        with contextlib.suppress(DataError):  # The job will say what is wrong with it.
            if set((part := _read_file(file, given)).rows) == set(first.rows):
                parts.append(part)
                read_files.append(file)
    rows = pd.concat([part.rows for part in parts], keys=range(len(parts))).droplevel(1)
    is_whole = len(parts) == len(files) and all(part.is_whole for part in parts)
    return first._replace(rows=rows, is_whole=is_whole, files=tuple(read_files))


def are_alike(files: Sequence[Path], given: Mapping[str, Any]) -> bool:
    """Tell whether the first few of some files all have the same columns."""
    try:
        return len({frozenset(_read_file(file, given).rows) for file in files[:5]}) == 1
    except DataError:
        return False


def _read_file(file: Path, given: Mapping[str, Any]) -> Sample:
    kind = given.get("format") or file_names.format_of(str(file))
    try:
        sample = _read_parquet(file) if kind == "parquet" else _read_text(file, kind, given)
    except (OSError, LookupError, pa.ArrowException, pd.errors.ParserError) as error:
        raise DataError(f"Cannot read {file}: {error}") from None
    texts = sample.rows.astype("str")  # A column with no value would otherwise not be text.
    rows = texts.mask(texts.isin(NO_ID_WORDS)).dropna(how="all")
    if rows.empty:
        raise DataError(f"{file} has no rows.")
    return sample._replace(rows=rows)


def _read_parquet(file: Path) -> Sample:
    stored = pq.ParquetFile(file)
    is_listed = any(pa.types.is_nested(field.type) for field in stored.schema_arrow)
    batch = next(stored.iter_batches(MOST_ROWS // 100 if is_listed else MOST_ROWS), None)
    columns = {
        name: texts
        for name, values in (zip(batch.column_names, batch.columns, strict=True) if batch else ())
        if not name.startswith("__index_level") and (texts := _to_texts(values)) is not None
    }
    return Sample(pd.DataFrame(columns), len(batch or ()) == stored.metadata.num_rows)


def _to_texts(values: pa.Array) -> pd.Series | None:
    """Convert a Parquet column to text. Return None for binary data that is no WKB point."""
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    if pa.types.is_nested(values.type):
        return pd.Series([json.dumps(value, default=str) for value in values.to_pylist()])
    if not (pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type)):
        return values.cast(pa.string()).to_pandas()
    if (pc.max(pc.binary_length(values)).as_py() or 0) > MAX_WKB_POINT_BYTES:
        return None
    return values.to_pandas().map(bytes.hex, na_action="ignore")


def _read_text(file: Path, kind: str, given: Mapping[str, Any]) -> Sample:
    # Arrow detects every extension that Spark does, except the long one of zstd.
    compression = "zstd" if file.suffix.lower() in (".zst", ".zstd") else "detect"
    with pa.input_stream(str(file), compression) as stream:
        content = stream.read(MOST_BYTES)
    text = content.decode(given.get("encoding", "UTF-8"), "replace").removeprefix("\ufeff")
    if not (is_whole := len(content) < MOST_BYTES):
        text = text.rpartition("\n")[0]
    if (
        "\0" in text[:1000]
        or text.count("\ufffd") > text.count("\n") / 1000
        or "\ufffd" in text[:1000]
    ):
        raise DataError(f"Cannot read {file}. {advice_on_text(text)} Use --set feed.encoding=NAME.")
    if not text.strip():
        raise DataError(f"{file} has no rows.")
    if kind == "json":
        return Sample(_json_rows(file, text), is_whole)
    return _csv_rows(file, text, given)._replace(is_whole=is_whole)


def _json_rows(file: Path, text: str) -> pd.DataFrame:
    def cells(line: str) -> dict[str, str]:
        try:
            values = json.loads(line).items()
        except ValueError, AttributeError:
            return {}
        return {key: v if isinstance(v, str) else json.dumps(v) for key, v in values}

    if (rows := pd.DataFrame(map(cells, text.split("\n")))).empty:
        raise DataError(f"{file} is not JSON Lines, which has one object on each line.")
    return rows


def _csv_rows(file: Path, text: str, given: Mapping[str, Any]) -> Sample:
    separators = [given["separator"]] if given.get("separator") else [*SEPARATORS, " "]
    separator, width, top = likeliest_split(text[: 1 << 20], separators)
    if not width:
        raise DataError(f"{file} has no rows of cells. Name its separator: --set feed.separator=X")
    full = [row for row in top if len(row) >= width - 1 and sum(map(bool, row)) > 1]
    starts = (n for n, row in enumerate(full) if sum(bool(VALUE.match(cell)) for cell in row) > 1)
    first = next(starts, 1)
    # A title, or a row of units, has fewer distinct cells than the header.
    header = max(reversed(full[:first]), key=lambda row: len(set(row) - {""}), default=[])
    if not full[first:]:
        raise DataError(f"{file} has no rows.")
    # One spare column, so that a row with a closing separator is not skipped.
    rows = pd.read_csv(
        io.StringIO(text + '"' * (text.count('"') % 2)),  # It refuses a quote left open.
        sep=separator,
        names=range(width + 1),
        dtype="str",
        keep_default_na=False,
        skipinitialspace=True,
        on_bad_lines="skip",
        index_col=False,
        nrows=MOST_ROWS,
    ).iloc[:, :width]
    above = top[: top.index(full[first])]
    for cells in {(*row, "")[:2] for row in above}:  # Titles, and headers wherever they stand.
        alike = rows[rows[0].isin([cells[0], f"{cells[0]} "])]
        rows = rows.drop(alike.index[alike[1].fillna("").str.strip() == cells[1]])
    names = [*(header or given.get("header", ())), *[""] * width][:width]
    rows.columns = [name or f"column_{n}" for n, name in enumerate(names, 1)]
    return Sample(rows.loc[:, ~rows.columns.duplicated()], True, separator, bool(header))
