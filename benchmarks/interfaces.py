"""Times each model through spark-submit, the command line and Python, on parts of `porto/night`."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml
from scenarios import NIGHT, STAGES, arguments, read_table, submit, timed

PROGRAM = """
import json, sys, time
began = time.perf_counter()
import pandas as pd, trajlib
fixes = pd.read_csv(sys.argv[1], engine="pyarrow").rename(columns={"taxi_id": "vehicle_id"})
roads = trajlib.read_roads(sys.argv[2])
ready = time.perf_counter()
options = {"model": sys.argv[3], "model_store": sys.argv[4], "timezone": "Europe/Lisbon"}
result = trajlib.recover(fixes, roads, **options)
done = time.perf_counter()
result.points, result.traversals, result.trips
stages = {"setup_s": ready - began, "recover_s": done - ready}
print(json.dumps(stages | {"write_s": time.perf_counter() - done, "trips": len(result.trips)}))
"""


def write_part(porto: Path, trips: int) -> Path:
    """Write a scenario of whole vehicles with about so many of the night's 100,000 trips."""
    if not (feed := porto / f"night-{trips}.csv").exists():
        fixes = pd.concat(map(pd.read_csv, sorted((porto / "night").glob("*.csv"))))
        sizes = fixes["taxi_id"].value_counts().sample(frac=1, random_state=0)
        taken = sizes[sizes.cumsum() - sizes < len(fixes) * trips / 100_000]
        fixes[fixes["taxi_id"].isin(taken.index)].to_csv(feed, index=False)
    config = yaml.safe_load((porto / "night.yaml").read_text())
    config["feed"]["path"], config["warehouse"] = feed.name, f"warehouse/{feed.stem}"
    feed.with_suffix(".yaml").write_text(yaml.safe_dump(config))
    return feed


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--trips", type=int, nargs="+", default=[10, 10_000, 100_000])
    parser.add_argument(
        "--models", nargs="+", default=["hmm", "routetiming", "grftrajrec", "trajweaver"]
    )
    parser.add_argument("--interfaces", nargs="+", default=["spark-submit", "trajlib", "python"])
    options = parser.parse_args()
    city = options.out.resolve() / "porto"
    for count in options.trips:
        part = write_part(city, count)
        for model in options.models:
            store = city / ("trained-no-map" if model == "trajweaver" else "trained")
            night = (*NIGHT, "--model", model, f"--set=model_store={store}")
            for interface in options.interfaces:
                start, config_file = time.perf_counter(), part.with_suffix(".yaml")
                if interface == "python":
                    command = [
                        sys.executable,
                        "-c",
                        PROGRAM,
                        part,
                        city / "roads.osm.pbf",
                        model,
                        store,
                    ]
                    stages = json.loads(subprocess.check_output(command))
                    whole_s = time.perf_counter() - start
                else:
                    whole_s = (
                        submit("recover_city.py", config_file, *night)
                        if interface == "spark-submit"
                        else timed("trajlib", "recover", "--config", config_file, *night)
                    )
                    stages = (
                        read_table(options.out, part.stem, "runs")
                        .sort_values("finished_at")
                        .iloc[-1][[*STAGES, "trips"]]
                        .to_dict()
                    )
                seconds = {
                    name: round(float(s), 1) for name, s in (stages | {"whole_s": whole_s}).items()
                }
                print(json.dumps({"model": model, "interface": interface} | seconds), flush=True)
