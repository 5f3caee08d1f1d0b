"""Guesses how a feed is filed, from where its sample lies."""

import contextlib
import datetime
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trajlib.config.feed import DATE_FIELD
from trajlib.core.errors import DataError
from trajlib.core.file_names import COMPRESSED
from trajlib.core.listing import list_files
from trajlib.feeds.path_dates import parse_partition_date, parse_template_date

DATE_SPELLINGS = ("%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%Y/%m/%d", "%Y.%m.%d")
YEAR_LAST_FORMATS = [
    separator.join([*order, "%Y"])
    for separator in ("-", "_", ".", "")
    for order in (("%d", "%m"), ("%m", "%d"))
]
DATE_CODE_REGEXES = {"%Y": r"(?:19|20)\d\d", "%m": r"\d\d", "%d": r"\d\d"}


class PathDate(NamedTuple):
    """The date that a file's path names."""

    date: datetime.date
    date_format: str | None  # None if the given `feed.path` or a partition already says where.


def find_path_date(file: Path, given_template: str | None) -> PathDate | None:
    """Return the innermost date in the path of `file`, or None if it has none or is ambiguous."""
    if given_template and (date := parse_template_date(given_template, str(file))):
        return PathDate(date, None)
    by_end: dict[int, list[PathDate]] = {}
    for date_format in (*DATE_SPELLINGS, *YEAR_LAST_FORMATS):
        regex = re.sub("%.", lambda code: DATE_CODE_REGEXES[code[0]], re.escape(date_format))
        for match in re.finditer(rf"(?<!\d){regex}(?!\d)", str(file)):
            with contextlib.suppress(ValueError):
                date = datetime.date.strptime(match[0], date_format)
                by_end.setdefault(match.end(), []).append(PathDate(date, date_format))
    if not by_end:
        date = parse_partition_date(True, str(file))
        return PathDate(date, None) if date else None
    innermost = by_end[max(by_end)]
    is_clear = len(innermost) == 1 or innermost[0].date_format in DATE_SPELLINGS
    return innermost[0] if is_clear else None


def build_dated_path(path: Path, files: Sequence[Path], path_date: PathDate) -> str:
    """Return a `feed.path` with `{date}` for the sample at `path`, given its first date."""
    if path_date.date_format is None:
        return str(path)
    date_formats = [path_date.date_format]
    template, _ = for_any_date(path, path_date.date, date_formats)
    if template != str(path):
        return template
    # The sample is a directory of several dates.
    template, _ = for_any_date(files[0], path_date.date, date_formats)
    directory, _, name = template.rpartition("/")
    field = re.search(DATE_FIELD, name)
    names = {re.sub(r"\d", "0", file.name) for file in files}
    dates = {parse_template_date(template, str(file)) for file in files}
    has_one_file_per_date = len(names) == 1 and len(dates) == len(files)
    if field is None or has_one_file_per_date or not name.endswith(files[0].suffix or "/"):
        return template
    return f"{directory}/*{field[0]}*{files[0].suffix}"


def files_at(path: Path) -> list[Path]:
    """Give a file itself, or those in a folder that the job would read."""
    found = [path] if path.is_file() else [Path(file) for file in list_files(str(path))]
    if not found:
        raise DataError(f"There is no file at {path}. The sample must be on this machine.")
    return found


def name_template(file: Path) -> str:
    """Put `{vehicle}` for the part of a file's name that differs from its neighbours'."""
    name = re.sub(f"{COMPRESSED}$", "", file.name)
    stem, ending = os.path.splitext(name)  # noqa: PTH122
    words = re.split(r"([\W_]+)", stem)
    alike = [other.name for other in file.parent.glob(f"*{ending}*") if other.name[0] == name[0]]
    # Only whole words, since ids may all begin with the same digits.
    starts = ("".join(words[:count]) for count in range(0, len(words), 2))
    shared = [start for start in starts if all(other.startswith(start) for other in alike)]
    return f"{shared[-1]}{{vehicle}}{ending}"


def for_any_date(
    path: Path, date: datetime.date | None, date_formats: Sequence[str] = DATE_SPELLINGS
) -> tuple[str, str]:
    """Put `{date}` where a path names the sample's date; also say why."""
    for spelling in date_formats if date else ():
        field = "{date}" if spelling == DATE_SPELLINGS[0] else f"{{date:{spelling}}}"
        dated, count = re.subn(rf"(?<!\d){date:{spelling}}(?!\d)", field, str(path))
        if count:
            is_in_folder = field not in os.path.basename(dated) and path.is_file()  # noqa: PTH119
            why = "its name has the sample's date, so each date has its own"
            return dated.rpartition("/")[0] if is_in_folder else dated, why
    return str(path), "a folder or glob, or a path with {date} in it, works too"


def extract_beside(file: Path) -> Path | None:
    """Find a folder's OpenStreetMap extract, if it has just one."""
    extracts = list(file.parent.glob("*.osm.pbf"))
    return extracts[0] if len(extracts) == 1 else None
