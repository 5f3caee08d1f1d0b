"""How often the untrained models' `radius90_m` holds, by fleet, sampling pattern and gap length.

Each fleet's dense trips are moved to one date and thinned, and the hidden fixes are the truth. The
holdout that scales the radii sees the thinned feed alone.
"""

import pandas as pd
from scenarios import arguments
from thinning import BANDS_S, PATTERNS, move_to_one_date, recover_hidden_fixes, simulate_fleet

import trajlib

# Errors within a gap are correlated, so a band's coverage needs this many gaps to be meaningful.
MIN_GAP_COUNT = 100


def measure_coverage(points: pd.DataFrame) -> pd.Series:
    """Return the share of hidden fixes within their radius, by the upper end of each band."""
    points = points.assign(
        gap=points["observed"].cumsum(),
        is_covered=points["error_m"] <= points["radius90_m"],
        band=pd.cut(points["gap_s"], BANDS_S, labels=BANDS_S[1:]),
    )
    bands = points[~points["observed"]].groupby("band", observed=False)
    return bands["is_covered"].mean().where(bands["gap"].nunique() >= MIN_GAP_COUNT)


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    porto = pd.read_parquet(options.out / "porto" / "truth.parquet")
    simulated, simulated_roads = simulate_fleet(seed=1)
    fleets = {
        "porto": (porto, trajlib.read_roads(options.out / "porto" / "roads.osm.pbf")),
        "porto, no map": (porto, None),
        "chicago": (pd.read_parquet(options.out / "chicago" / "truth.parquet"), None),
        "envirocar": (pd.read_parquet(options.bench / "../data/envirocar.parquet"), None),
        "simulated": (simulated, simulated_roads),
        "simulated, no map": (simulated, None),
    }
    coverage = {}
    for fleet, (fixes, roads) in fleets.items():
        dense = move_to_one_date(fixes)
        for name, pattern in PATTERNS.items():
            coverage[fleet, name] = measure_coverage(recover_hidden_fixes(dense, roads, pattern))
    print(pd.DataFrame(coverage).T.round(2).to_string(na_rep=""))
