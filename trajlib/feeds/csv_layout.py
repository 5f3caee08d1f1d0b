"""Finds a CSV file's header and separator by the columns that a config names, or with none."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from trajlib.core.errors import DataError
from trajlib.core.names import plain

SEPARATORS = (",", ";", "\t", "|")
MAX_TITLE_LINES = 30
LAYOUT_ROWS = 200


class Layout(NamedTuple):
    """Files with equal layouts are read together."""

    separator: str
    header: tuple[str, ...]
    titles: tuple[str, ...]  # The first cell of each line above the header.
    has_line_breaks: bool  # Inside quoted cells.


def rows_of(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Give the cells of each row that has any."""
    rows = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    try:
        yield from ([cell.strip() for cell in row] for row in rows if row)
    except csv.Error:
        return  # A quote that is never closed has swallowed the rest.


def find_layout(
    file: str, head: str, wanted: Collection[str], separator: str | None, names: Sequence[str]
) -> Layout:
    """Find the first row of `head` that holds every wanted column, or one that fits `names`."""
    tops = {
        candidate: list(itertools.islice(rows_of(head, candidate), MAX_TITLE_LINES))
        for candidate in ([separator] if separator else SEPARATORS)
    }
    rows = sorted((n, candidate) for candidate, top in tops.items() for n in range(len(top)))
    closest: list[str] = []
    closest_missing = list(wanted)
    for number, candidate in rows:
        cells = tops[candidate][number]
        if names and len(cells) == len(names) and any(cell[:1].isdigit() for cell in cells):
            return _layout(head, candidate, names, tops[candidate], number, number)
        present = set(map(plain, cells))
        missing = [name for name in wanted if plain(name) not in present]
        if not missing:
            return _layout(head, candidate, cells, tops[candidate], number, number + 1)
        if len(missing) < len(closest_missing):
            closest = cells
            closest_missing = missing
    if closest:
        raise missing_columns(file, closest_missing, closest)
    lacks = (
        f"row of {len(names)} cells" if names else f"header with the columns {', '.join(wanted)}"
    )
    raise DataError(f"{file} has no {lacks}. It begins {head[:80]!r}. {advice_on_text(head)}")


def _layout(
    head: str, separator: str, header: Sequence[str], top: list[list[str]], titles: int, first: int
) -> Layout:
    body = [row for row in top[first:] if any(row)]
    # Some programs end every row with a separator, but not the header.
    if body and all(row[len(header) :] == [""] for row in body[:-1] or body):
        header = [*header, ""]
    rows = rows_of(head if '"' in head else "", separator, strict=True)
    broken = [cell for row in rows if len(row) == len(header) for cell in row if "\n" in cell]
    swallowed = re.compile(swallowed_row(separator, len(header)))
    has_line_breaks = bool(broken) and not any(map(swallowed.search, broken))
    return Layout(separator, tuple(header), tuple(row[0] for row in top[:titles]), has_line_breaks)


def swallowed_row(separator: str, width: int) -> str:
    """Give a regular expression for a cell that holds a row, as one with a stray quote does."""
    mark = re.escape(separator)
    return rf"[\r\n](?:[^\r\n{mark}]*{mark}){{{width - 1}}}"


def advice_on_text(head: str) -> str:
    """Name the settings that could make sense of a file's start."""
    if "\0" in head:
        return "If it was saved as Unicode text, set the feed's `encoding` to UTF-16."
    if "\ufffd" in head:
        return "It is not in the feed's `encoding`. Set that, such as to windows-1252 or GBK."
    return "Check the feed's `columns` and `separator` or, if it has no header, set its `header`."


def missing_columns(file: str, missing: Collection[str], present: Collection[str]) -> DataError:
    """Say which of the config's columns a file lacks."""
    is_garbled = "\ufffd" in "".join(present)
    return DataError(
        f"{file} has no column {', '.join(missing)}; it has {', '.join(present)}. "
        + (advice_on_text("\ufffd") if is_garbled else "Check the feed's `columns` and `keep`.")
    )


def likeliest_split(head: str, separators: Sequence[str]) -> tuple[str, int, list[list[str]]]:
    """Give the separator that makes most rows equally long, that length, and the first rows."""
    ranked = []
    for separator in separators:
        top = list(filter(any, itertools.islice(rows_of(head, separator), LAYOUT_ROWS)))
        widths = Counter(len(row) for row in top if len(row) > 1)
        count, width = max(((n, width) for width, n in widths.items()), default=(0, 0))
        # Spaces and decimal commas stand inside cells, and can be as regular as separators.
        rank = (count > len(top) / 2 and separator != " ", count, separator not in ", ", width)
        ranked.append((rank, separator, width, top))
    return max(ranked)[1:]
