import numpy as np
import pytest
from shapely.ops import substring

import trajlib
from trajlib.core import ragged
from trajlib.core.trips import Trips
from trajlib.fleet.map_fit import count_contradictions, map_warning
from trajlib.recovery.baselines import Hmm
from trajlib.recovery.interface import ModelSetup
from trajlib.recovery.queries import at_fixes
from trajlib.recovery.rows import Answer, Map


def counts_on(network, truth):
    """Each trip sixteen times over, at 15 s, so that the sample is large."""
    tracks = [trip.iloc[start::15] for _, trip in truth.groupby("trip_id") for start in range(16)]
    rows = truth.loc[np.concatenate([track.index for track in tracks])]
    offsets = ragged.offsets_of(np.array([len(track) for track in tracks]))
    columns = (rows.time.astype("int64"), rows.lon, rows.lat)
    trips = Trips(offsets, *(np.array(column) for column in columns))
    queries = at_fixes(trips)
    recovery = Hmm(ModelSetup(network)).recover(trips, queries, {})
    answer = Answer(Map.of(network), trips, queries, recovery)
    return count_contradictions(network, answer, is_routed=True)


@pytest.mark.parametrize(
    ("fault", "said"),
    [(None, None), ("reversed", "against"), ("one-way", "against"), ("apart", "not connect")],
)
def test_a_warning_only_where_the_map_is_wrong(edges, truth, fault, said):
    lines = edges[["highway", "geometry"]].assign(oneway=True).to_crs(edges.estimate_utm_crs())
    if fault == "reversed":
        lines = lines.assign(oneway=-1)[edges.u < edges.v]
    elif fault == "one-way":
        lines = lines[edges.u < edges.v]
    elif fault == "apart":
        lines.geometry = [substring(line, 4, line.length - 4) for line in lines.geometry]
    counts = counts_on(trajlib.read_roads(lines), truth)
    warning = map_warning({name: int(values.sum()) for name, values in counts.items()})
    assert said in warning if said else warning is None
