"""Times one matcher for matcher_speed.py. Run by `peer-python`, it times fastmm and prints JSON.

The peer's Python is older than the project's, so this file keeps to what Python 3.11 knows.
"""

import json
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from fastmm_peer import TO_METRES, Peer

Prepare = Callable[[pd.DataFrame], Callable[[], object]]


def cpu_seconds(work: Callable[[], object]) -> float:
    """Time one call."""
    start = time.process_time()
    work()
    return time.process_time() - start


def peak_mb() -> float:
    """Give the most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def measure(set_up: Callable[[Path], Prepare], extract: str, *feeds: str) -> dict[str, float]:
    """Set a matcher up from nothing, and time it."""
    fixes, others = map(pd.read_parquet, feeds)
    half = fixes["trip_id"] < fixes["trip_id"].median()
    before_mb = peak_mb()
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        prepare = set_up(Path(shutil.copy(extract, scratch)))
        prepare(others.head(2))()
        figures = {"set_up_s": round(time.process_time() - start, 1)}
    figures["cold"] = round(half.sum() / cpu_seconds(prepare(fixes[half])))
    prepare(others)()
    figures["unseen"] = round((~half).sum() / cpu_seconds(prepare(fixes[~half])))
    figures["repeated"] = round(len(fixes) / min(cpu_seconds(prepare(fixes)) for _ in range(3)))
    return figures | {"added_mb": round(peak_mb() - before_mb)}


def set_up_fastmm(extract: Path) -> Prepare:
    """Build fastmm's table, and return a way to prepare a timed match."""
    peer = Peer(extract)

    def prepare(fixes: pd.DataFrame) -> Callable[[], object]:
        x, y = TO_METRES.transform(fixes["lon"].to_numpy(), fixes["lat"].to_numpy())
        seconds = (fixes["time"] - fixes["time"].min()).dt.total_seconds().to_numpy()
        trips = [(x[r], y[r], seconds[r]) for r in fixes.groupby("trip_id").indices.values()]
        return lambda: sum(peer.match(*trip) is not None for trip in trips)

    return prepare


if __name__ == "__main__":
    print(json.dumps(measure(set_up_fastmm, *sys.argv[1:])))
