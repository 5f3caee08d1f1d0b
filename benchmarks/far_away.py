"""Scores each city's `trajweaver` on the other's trips: where they are, and moved into its area."""

import json

from scenarios import arguments
from variants import Bench

from trajlib.learning.comparison import Case
from trajlib.learning.registry import choose_model

if __name__ == "__main__":
    out = arguments(__doc__).parse_args().out
    cities = [
        Bench.open(out / f"{name}.yaml", 300) for name in ("porto/no-map-8", "chicago/random-8")
    ]
    for home, away in (cities, cities[::-1]):
        stored = choose_model("trajweaver", home.config.model_store, has_roads=False).stored
        assert stored is not None
        model, parts = away.build(stored), away.parts
        east, north = stored.arrays["place_origin"] - [
            parts[0].trips.lon.mean(),
            parts[0].trips.lat.mean(),
        ]
        moved = [
            p._replace(trips=p.trips._replace(lon=p.trips.lon + east, lat=p.trips.lat + north))
            for p in parts
        ]
        for where, away.parts in (("where they are", parts), ("moved", moved)):
            label = {"model": home.config.city, "trips": away.config.city, "where": where}
            print(json.dumps(label | away.score(model, Case("random", 8))))
        away.parts = parts
        # As in a district inside the area that the history never visited.
        model = home.build(stored)
        model.weaver.guide.places.index.zero_()
        label = {"model": home.config.city, "where": "at home, with every cell unknown"}
        print(json.dumps(label | home.score(model, Case("random", 8))))
