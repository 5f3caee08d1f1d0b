"""A date's speeds by hour, for each drawn edge and for each street in one direction."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from trajlib.core.arrays import Floats, Ints
from trajlib.report import wording

HOURS = 24
WHOLE_DAY = HOURS  # The column after the hours'.
KM_PER_H_PER_MPS = 3.6
# A street is busy if it has these passes, and more than most of the streets that were driven.
LEAST_BUSY_PASSES = 5
BUSY_QUANTILE = 0.75
SHORTEST_LISTED_M = 150.0  # A shorter one is a junction, and would head any list of the slow.
LEAST_PASSES_IN_HOUR = 3
MOST_LISTED = 500
HOURLY = """
    SELECT edge, hour, sum(traversals)::BIGINT AS passes,
        coalesce(sum(length_m), 0) AS length_m, coalesce(sum(duration_s), 0) AS duration_s,
        coalesce(sum(inferred_share * timed_traversals), 0) AS inferred,
        coalesce(sum(timed_traversals), 0)::BIGINT AS timed
    FROM edge_speeds JOIN drawn_edges USING (edge_id) GROUP BY edge, hour
"""


class Totals(NamedTuple):
    """Sums with a row for each edge or street, and a column for each hour and the whole day."""

    passes: Floats
    length_m: Floats
    duration_s: Floats
    inferred: Floats
    timed: Floats

    @property
    def km_per_h(self) -> Floats:
        """Distance over time, or NaN where no pass was timed."""
        return KM_PER_H_PER_MPS * self.length_m / np.where(self.timed, self.duration_s, np.nan)

    def by(self, group: Ints) -> Totals:
        """Add up rows by their groups, which are numbered from 0."""
        return Totals._make(pd.DataFrame(sums).groupby(group).sum().to_numpy() for sums in self)


class Streets(NamedTuple):
    """The drawn edges, gathered by name and direction."""

    of_edge: Ints
    facts: pd.DataFrame  # Each one's name, heading, length_m, mean passes and busiest_edge.
    totals: Totals


def edge_totals(database: Any, edge_ids: pd.Series) -> Totals:
    """Add up `edge_speeds` for some edges, by the hour on the clock."""
    numbered = pd.DataFrame({"edge_id": edge_ids, "edge": np.arange(len(edge_ids))})
    database.register("drawn_edges", numbered)
    hourly = database.sql(HOURLY).fetchnumpy()
    totals = Totals._make(np.zeros((len(Totals._fields), len(edge_ids), HOURS + 1)))
    for name, sums in totals._asdict().items():
        sums[hourly["edge"], hourly["hour"]] = hourly[name]
        sums[:, WHOLE_DAY] = sums.sum(axis=1)
    return totals


def chords_m(lines: pd.Series) -> Any:
    """Give each line's step from start to end, with north as the real part and east the other."""
    start, end = (shapely.get_point(lines.to_numpy(), index) for index in (0, -1))
    north_m = shapely.get_y(end) - shapely.get_y(start)
    east_m = shapely.get_x(end) - shapely.get_x(start)
    return north_m + 1j * east_m


def headings(chord_m: Any) -> list[str]:
    """Name the direction of each chord."""
    return [wording.heading(bearing_deg) for bearing_deg in np.angle(chord_m, deg=True).tolist()]


def gather_streets(edges: pd.DataFrame, totals: Totals) -> Streets:
    """Group edges by their name, or else their way, and by which way along it they run."""
    is_named = edges["name"].fillna("").str.strip() != ""
    edges = edges.assign(
        name=edges["name"].where(is_named, wording.UNNAMED_ROAD),
        way=edges["way"].where(~is_named, 0),
        chord_m=chords_m(edges["line"]),
        passes_m=edges["passes"] * edges["length_m"],
    )
    # Squaring doubles a chord's angle, so that opposite directions agree on the street's axis.
    road = edges.groupby(["name", "way"]).ngroup()
    axis = np.sqrt((edges["chord_m"] ** 2).groupby(road).transform("sum").to_numpy())
    is_forward = (edges["chord_m"].to_numpy() * axis.conj()).real >= 0
    by_street = edges.groupby([road, is_forward])
    facts = by_street.agg(
        name=("name", "first"), length_m=("length_m", "sum"), busiest_edge=("passes", "idxmax")
    )
    facts["passes"] = (by_street["passes_m"].sum() / facts["length_m"]).round()
    facts["heading"] = headings(by_street["chord_m"].sum().to_numpy())
    of_edge = by_street.ngroup().to_numpy()
    return Streets(of_edge, facts.reset_index(drop=True), totals.by(of_edge))


def slowest_busy(streets: Streets) -> pd.DataFrame:
    """List the busy streets, slowest first."""
    km_per_h = streets.totals.km_per_h
    length_m = streets.facts["length_m"].clip(lower=1).to_numpy()
    timed_passes = streets.totals.length_m[:, :HOURS] / length_m[:, None]
    is_telling = timed_passes.round() >= LEAST_PASSES_IN_HOUR
    hourly = np.where(is_telling, km_per_h[:, :HOURS], np.inf)
    rows = streets.facts.assign(
        km_per_h=km_per_h[:, WHOLE_DAY],
        slowest_hour=np.where(is_telling.any(axis=1), hourly.argmin(axis=1), -1),
        slowest_km_per_h=hourly.min(axis=1),
    )
    rows = rows[rows["length_m"] >= SHORTEST_LISTED_M].dropna(subset="km_per_h")
    least_passes = max(LEAST_BUSY_PASSES, rows["passes"].quantile(BUSY_QUANTILE))
    return rows[rows["passes"] >= least_passes].nsmallest(MOST_LISTED, "km_per_h")
