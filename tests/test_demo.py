import json
import re
from pathlib import Path

import pandas as pd
import pytest

from trajlib.cli import main


def test_the_demo_runs_through_spark_submit_and_the_notebooks_read_it(
    tmp_path, capsys, monkeypatch
):
    assert main(["demo", "--folder", str(tmp_path), "--minutes", "0.3"]) == 0
    printed = capsys.readouterr().out
    assert "simulated" in printed
    assert "Ring Road" in printed
    error_m = dict(re.findall(r"^(\w+) +(\d+) m$", printed, re.MULTILINE))
    assert int(error_m["routetiming"]) < int(error_m["hmm"]) < int(error_m["linear"])

    report = (tmp_path / "report.html").read_text()
    assert all(f'data-figure="{name}"' in report for name in ("traffic", "ranks", "trip_6"))
    assert "taxi-0" not in report
    assert "Training loss" in (tmp_path / "trained/routetiming/1.html").read_text()

    monkeypatch.setenv("TRAJLIB_CONFIG", str(tmp_path / "city.yaml"))
    monkeypatch.setenv("MPLBACKEND", "agg")
    notebooks = (Path(__file__).parents[1] / "notebooks").glob("*.ipynb")
    found = {notebook.stem: run_notebook(notebook) for notebook in notebooks}
    night, scores = found["a_night"], found["comparing_models"]["scores"]
    assert len(night["slowest"]) == 10
    assert night["near_busiest"].trips.sum() > 10
    pd.testing.assert_frame_equal(night["slowest"], night["slowest_in_duckdb"])
    assert scores.error_m.sort_values().index.tolist() == ["routetiming", "hmm", "spline", "linear"]
    assert found["vehicles"]["missed_share"].between(0.02, 0.4).all()
    fleet = found["fleet_time"]
    assert fleet["by_date"].hired_share.between(0.1, 0.6).all()
    assert fleet["by_zone"].hours.sum() == pytest.approx(fleet["stays"].duration_s.sum() / 3600)
    assert "Centre" in fleet["by_zone"].index


def run_notebook(path):
    names = {}
    for cell in json.loads(path.read_text())["cells"]:
        assert not cell.get("outputs")
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    return names


def test_the_demo_leaves_a_users_folder_alone(tmp_path):
    (tmp_path / "city.yaml").write_text("mine")
    assert main(["demo", "--folder", str(tmp_path)]) == 2
