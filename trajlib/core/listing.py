"""Lists the files behind a path or glob, local or remote, for the job, training and `init`."""

import fnmatch
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyarrow import fs

from trajlib.core.errors import DataError
from trajlib.core.storage import is_url, open_location, resolve

GLOB = r"[*?\[{]"


def is_visible(location: str) -> bool:
    """Tell a file or folder of data from one that Spark would skip."""
    return not location.rpartition("/")[2].startswith(("_", "."))


def list_files(
    pattern: str, is_wanted: Callable[[str], bool] = is_visible
) -> dict[str, fs.FileInfo]:
    """Describe a file, a folder's files or a glob's, by their locations, less the empty ones.

    A folder that is not wanted is not looked into.
    """
    fixed, globs = split_glob(resolve(pattern))
    system, root = open_location(fixed)
    files = {}
    try:
        # A name may really have brackets in it.
        whole = system.get_file_info("/".join([root, *globs]))
        pending = [whole] if whole.type != fs.FileType.NotFound else _matches(system, root, globs)
        while pending:
            entry = pending.pop()
            location = fixed + entry.path.removeprefix(root)
            if entry is not whole and not is_wanted(location):
                continue
            if not entry.is_file:
                pending += _inside(system, entry.path)
            elif entry.size:
                files[location] = entry
    except OSError as error:
        raise DataError(f"Cannot list {pattern}: {error}") from None
    return dict(sorted(files.items()))


def exists(location: str) -> bool:
    """Tell whether there is a file or folder of exactly this name."""
    system, path = open_location(location)
    try:
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)
    except OSError as error:
        raise DataError(f"Cannot read {location}: {error}") from None


def local_copy(location: str, scratch: Path) -> Path:
    """Give a path that geo libraries can open, fetching remote files if need be."""
    if not is_url(location):
        return Path(location)
    folder, _, name = location.rstrip("/").rpartition("/")
    is_shapefile = name.lower().endswith(".shp")
    if not (found := list_files(f"{location[:-3]}*" if is_shapefile else location)):
        raise DataError(f"There is no file at {location}.")
    system, _ = open_location(folder)
    for file, entry in found.items():
        copy = scratch / file.removeprefix(f"{folder}/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        with (
            system.open_input_stream(entry.path, compression=None) as remote,
            copy.open("wb") as local,
        ):
            shutil.copyfileobj(remote, local)
    return scratch / name


def split_glob(pattern: str) -> tuple[str, list[str]]:
    """Cut a path before its first part that has a wildcard."""
    parts = pattern.rstrip("/").split("/")
    first = next((i for i, part in enumerate(parts) if re.search(GLOB, part)), len(parts))
    return "/".join(parts[:first]) or "/", parts[first:]


def _matches(system: Any, root: str, globs: list[str]) -> list[fs.FileInfo]:
    matches = []
    for spelling in _without_braces("/".join(globs)) if globs else ():
        found = [system.get_file_info(root)]
        # Hadoop negates a set of letters with ^, and Python with !.
        for glob in spelling.replace("[^", "[!").split("/"):
            folders = [entry for entry in found if not entry.is_file]
            entries = (entry for folder in folders for entry in _inside(system, folder.path))
            found = [entry for entry in entries if fnmatch.fnmatchcase(entry.base_name, glob)]
        matches += found
    return matches


def _without_braces(glob: str) -> list[str]:
    """Spell out Hadoop's `{a,b}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", glob)):
        return [glob]
    before = glob[: braces.start()]
    after = glob[braces.end() :]
    options = braces[1].split(",")
    return [plain for option in options for plain in _without_braces(before + option + after)]


def _inside(system: Any, folder: str) -> list[fs.FileInfo]:
    return system.get_file_info(fs.FileSelector(folder, allow_not_found=True))
