"""The papers' metrics, as sums that add up across batches. docs/evaluation.md defines each."""

import dataclasses
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from trajlib.core import geo, ragged
from trajlib.core.arrays import Bools, Floats, Ints
from trajlib.core.clocks import US_PER_S
from trajlib.core.trips import Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.learning import sequences
from trajlib.roads.search import Graph, Search

CELL_DEG = 0.001
# Each is a sum over another, in the order of the report.
RATIOS = (
    *("accuracy", "recall", "precision", "f1", "mae_m", "rmse_m", "rn_mae_m", "rn_rmse_m"),
    *("unlabelled_share", "off_map_share", "hidden_mean_m", "hidden_mse_m2", "within_radius90"),
    *("ndtw_m", "distance_vs_truth", "speed_error_share"),
)


class Track(NamedTuple):
    """A position for each slot, with its place on the road."""

    lon: Floats
    lat: Floats
    edge: Ints
    along_m: Floats


@dataclasses.dataclass
class Tally:
    """Sums for one method on one case."""

    above: defaultdict[str, float] = dataclasses.field(default_factory=lambda: defaultdict(float))
    below: defaultdict[str, float] = dataclasses.field(default_factory=lambda: defaultdict(float))
    true_cells: Counter[int] = dataclasses.field(default_factory=Counter)
    found_cells: Counter[int] = dataclasses.field(default_factory=Counter)
    trips: int = 0

    def add(self, name: str, values: Floats | Bools, below: float | None = None) -> None:
        """Add to a mean, leaving out NaN; or to a ratio, if `below` is given."""
        self.above[name] += float(np.nansum(values))
        self.below[name] += float((~np.isnan(values)).sum() if below is None else below)

    def merge(self, other: Tally) -> None:
        """Take in another batch's sums."""
        for name in other.above:
            self.add(name, np.array(other.above[name]), other.below[name])
        self.true_cells.update(other.true_cells)
        self.found_cells.update(other.found_cells)
        self.trips += other.trips

    def figures(self) -> dict[str, float]:
        """Divide the sums. A metric with nothing to average is left out."""
        ratios = {
            name: self.above[name] / self.below[name] for name in RATIOS if self.below.get(name)
        }
        jsd = jensen_shannon(self.true_cells, self.found_cells)
        return {"trips": self.trips} | {k: round(v, 4) for k, v in (ratios | {"jsd": jsd}).items()}


def jensen_shannon(a: Counter[int], b: Counter[int]) -> float:
    """Give the divergence of two histograms in bits: 0 if they are alike, 1 if they never meet."""
    counts = np.array([(a[cell], b[cell]) for cell in a.keys() | b.keys()], float).reshape(-1, 2)
    shares = counts / np.maximum(counts.sum(0), 1)
    ratio = np.divide(
        shares, shares.mean(1, keepdims=True), out=np.ones_like(shares), where=shares > 0
    )
    return float((shares * np.log2(ratio)).sum() / 2)


def _mean_by_trip(trip: Ints, values: Floats | Bools) -> Floats:
    counts = np.bincount(trip)
    return np.bincount(trip, values)[counts > 0] / counts[counts > 0]


def add_free_space(
    tally: Tally, truth: Trips, is_hidden: Bools, found: Track, radius_m: Floats
) -> None:
    """Add the metrics that need no map, against the raw fixes."""
    error_m = geo.distances_m(truth.lon, truth.lat, found.lon, found.lat)[is_hidden]
    tally.trips += truth.size
    tally.add("hidden_mean_m", error_m)
    tally.add("hidden_mse_m2", error_m**2)
    tally.add("within_radius90", (error_m <= radius_m[is_hidden])[~np.isnan(radius_m[is_hidden])])
    tally.add(
        "ndtw_m", sequences.warped_distances_m(truth.offsets, truth.lon, truth.lat, *found[:2])
    )

    is_step = np.diff(ragged.row_of_each(truth.offsets)) == 0
    step_s = np.diff(truth.time_us)[is_step] / US_PER_S
    true_m, found_m = (
        geo.distances_m(t.lon[:-1], t.lat[:-1], t.lon[1:], t.lat[1:])[is_step]
        for t in (truth, found)
    )
    tally.add("distance_vs_truth", found_m, true_m.sum())
    tally.add("speed_error_share", np.abs(found_m - true_m) / step_s, (true_m / step_s).sum())
    for cells, track in ((tally.true_cells, truth), (tally.found_cells, found)):
        cell = np.floor(track.lon / CELL_DEG) * 1e6 + np.floor(track.lat / CELL_DEG)
        cells.update(cell.astype(np.int64).tolist())


def add_on_road(
    tally: Tally, offsets: Ints, label: Track, found: Track, graph: Graph, search: Search
) -> None:
    """Add the metrics against the dense trip's match, over the slots that it labels."""
    is_labelled = label.edge != NO_EDGE
    tally.add("unlabelled_share", ~is_labelled)
    offsets = ragged.offsets_of(is_labelled)[offsets]
    trip = ragged.row_of_each(offsets)
    label, found = (Track(*(values[is_labelled] for values in track)) for track in (label, found))

    recall, precision = sequences.recall_and_precision(offsets, label.edge, found.edge)
    tally.add("accuracy", _mean_by_trip(trip, label.edge == found.edge))
    tally.add("recall", recall)
    tally.add("precision", precision)
    tally.add("f1", 2 * recall * precision / np.maximum(recall + precision, 1e-12))

    on = found.edge != NO_EDGE
    tally.add("off_map_share", ~on)
    straight_m = geo.distances_m(label.lon, label.lat, found.lon, found.lat)
    places = (label.edge[on], label.along_m[on], found.edge[on], found.along_m[on])
    driving_m = sequences.driving_distances_m(graph, search, *places)
    for prefix, trips, metres in (("", trip, straight_m), ("rn_", trip[on], driving_m)):
        tally.add(f"{prefix}mae_m", _mean_by_trip(trips, metres))
        tally.add(f"{prefix}rmse_m", np.sqrt(_mean_by_trip(trips, metres**2)))
