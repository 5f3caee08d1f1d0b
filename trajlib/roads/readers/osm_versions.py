"""Reduces an extract that repeats objects, as merged ones do, to the newest version of each."""

import tempfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import osmium

# libosmium deduplicates in memory, at about ten times the size of a PBF file.
MAX_UNCHECKED_BYTES = 64 << 20


@contextmanager
def keep_newest_versions(path: Path) -> Iterator[Path]:
    """Yield an extract with only the newest version of each node, way and relation."""
    if path.stat().st_size > MAX_UNCHECKED_BYTES and not _has_repeated_ways(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        # Only the history format can mark a version as a deletion.
        newest = Path(scratch, "newest.osh.pbf")
        _write_newest_versions(path, newest)
        yield newest


def _has_repeated_ways(path: Path) -> bool:
    way_ids = array("q", (way.id for way in osmium.FileProcessor(path, osmium.osm.WAY)))
    return len(np.unique(way_ids)) < len(way_ids)


def _write_newest_versions(path: Path, output_path: Path) -> None:
    reader = osmium.MergeInputReader()
    reader.add_file(str(path))
    with osmium.SimpleWriter(output_path) as writer:
        reader.apply(writer, simplify=True)
