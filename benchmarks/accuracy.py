"""Scores a model on a city's scenarios through spark-submit, and on a map with missing roads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pandas as pd
import yaml
from scenarios import MAY, arguments, last_json, submit

SCENARIOS = ("random-2", "random-8", "random-16", "uniform-8", "block-8", "holed-8")
DATES = {"porto": MAY, "chicago": ("--date", "2011-04-24", "--until", "2011-04-29")}


def write_holed_scenario(porto: Path) -> None:
    """Add `holed-8`: `random-8` with a tenth of the map's ways deleted at random."""
    rng = np.random.default_rng(0)
    with osmium.SimpleWriter(porto / "holed.osm.pbf", overwrite=True) as writer:
        for item in osmium.FileProcessor(porto / "roads.osm.pbf"):
            if not (item.is_way() and rng.random() < 0.1):
                writer.add(item)
    config = yaml.safe_load((porto / "random-8.yaml").read_text())
    config |= {"roads": {"path": "holed.osm.pbf"}, "warehouse": "warehouse/holed-8"}
    (porto / "holed-8.yaml").write_text(yaml.safe_dump(config))


def write_thinned_scenario(porto: Path) -> None:
    """Add `minute-8`: `random-8` with a store of its own, and a history of a fix a minute."""
    (porto / "history-60s").mkdir(exist_ok=True)
    for month in (porto / "history").glob("*.csv"):
        if not (thinned := porto / "history-60s" / month.name).exists():
            rows = pd.read_csv(month)
            lines = (
                "[[" + "],[".join(line[2:-2].split("],[")[::4]) + "]]" for line in rows["POLYLINE"]
            )
            rows.assign(POLYLINE=list(lines)).to_csv(thinned, index=False)
    config = yaml.safe_load((porto / "random-8.yaml").read_text())
    config["history"] |= {"path": "history-60s", "polyline_step_s": 60}
    config |= {"model_store": "trained-60s", "warehouse": "warehouse/minute-8"}
    (porto / "minute-8.yaml").write_text(yaml.safe_dump(config))


def evaluate(config: Path, model: str) -> list[dict[str, Any]]:
    """Run the evaluation job on a scenario's feed and the dense trips."""
    figures = config.with_suffix(".json")
    files = ("--dense", str(config.parent / "truth.parquet"), "--json", str(figures), "--sparse")
    submit("evaluate_model.py", config, "--model", model, *files)
    return json.loads(figures.read_text())


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="hmm")
    parser.add_argument("--city", choices=DATES, default="porto")
    parser.add_argument("--set", nargs="*", default=(), help="settings for the nightly job")
    parser.add_argument("--scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--evaluate", action="store_true", help="run evaluate_model.py too")
    options = parser.parse_args()
    write_holed_scenario(options.out / "porto")
    write_thinned_scenario(options.out / "porto")
    for scenario in options.scenarios:
        path = options.out / options.city / f"{scenario}.yaml"
        settings = (f"--set={setting}" for setting in options.set)
        submit("recover_city.py", path, *DATES[options.city], "--model", options.model, *settings)
        print(json.dumps({scenario: last_json(options.bench / "score.py", path)}), flush=True)
        for row in evaluate(path, options.model) if options.evaluate else ():
            print(json.dumps(row), flush=True)
