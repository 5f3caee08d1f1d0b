"""After each fault, a rerun gives the tables of a clean run. trials/ kills real processes too."""

import datetime
import gzip
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

import trajlib
from tests.spark.job import Job, drive
from trajlib.cli import main
from trajlib.core import tables
from trajlib.learning.store import Store
from trajlib.recovery.interface import StoredModel
from trajlib.spark.jobs.nightly import Run
from trajlib.warehouse.maintenance import maintain
from trajlib.warehouse.writer import Writer

DAYS = [datetime.date(2025, 6, day) for day in (1, 2, 3)]
EAST = [(x, 0) for x in range(-1500, 1500, 500)]


def write_days(job, places=EAST):
    job.settings["feed"]["path"] = "feed/{date}"
    for date in DAYS:
        job.write(
            drive(f"{date} 09:00", places).to_csv(index=False) + "junk\n", f"feed/{date}/a.csv"
        )


@pytest.fixture(scope="module")
def clean(spark, tmp_path_factory, city_file):
    job = Job(tmp_path_factory.mktemp("clean"), roads={"path": str(city_file)})
    write_days(job)
    assert job.run(DAYS[0], until=DAYS[2]) == 0
    return job.contents()


def test_a_run_that_dies_between_commits_leaves_its_date_marked_for_catching_up(
    job, clean, monkeypatch
):
    write_days(job, EAST[:4])
    assert job.run(DAYS[0], until=DAYS[2]) == 0
    write_days(job)
    replace = Writer.replace_dates

    def die_before_trips(self, table, *arguments, **options):
        if table == "trips":
            raise KeyboardInterrupt  # Which nothing catches, so no record is made.
        replace(self, table, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "replace_dates", die_before_trips)
        job.run(DAYS[0], until=DAYS[1])
    assert job.read("points").groupby("date")["observed"].sum().tolist() == [6, 6, 4]
    assert job.read("trips").fixes.tolist() == [4, 4, 4]
    assert [job.is_whole(date) for date in DAYS] == [False, False, True]
    config = job.folder / "city.yaml"
    for read in (
        trajlib.open_sedona,
        trajlib.open_warehouse,
        lambda c: trajlib.read_table(c, "trips"),
    ):
        with pytest.raises(trajlib.DataError, match=f"{DAYS[0]} is half written"):
            read(config)
    assert len(trajlib.read_table(config, "trips", date=DAYS[2])) == 1
    assert len(trajlib.read_table(config, "runs")) == 5
    assert job.run(None, "--catch-up", until=DAYS[2]) == 0
    assert all(map(job.is_whole, DAYS))
    assert job.contents() == clean


def at_once(job, monkeypatch, *ranges):
    """Have first runs, which must also create the tables, claim their dates at the same moment."""
    gate, claim = threading.Barrier(len(ranges), timeout=120), Run._claim
    monkeypatch.setattr(
        Run, "_claim", lambda *arguments: (gate.wait(), claim(*arguments), gate.wait())
    )
    commands = [["recover", *job.arguments(first, until=last)] for first, last in ranges]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(main, commands))


def test_two_runs_at_once_on_different_dates_both_succeed(job, clean, monkeypatch):
    write_days(job)
    assert at_once(job, monkeypatch, (DAYS[0], DAYS[1]), (DAYS[2], DAYS[2])) == [0, 0]
    assert job.contents() == clean
    assert job.read("edges").edge_id.is_unique
    assert job.read("runs").status.tolist() == ["succeeded"] * 3


def test_of_two_runs_at_once_on_the_same_dates_one_yields(job, clean, monkeypatch, capsys):
    write_days(job)
    assert sorted(at_once(job, monkeypatch, *[(DAYS[0], DAYS[2])] * 2)) == [0, 1]
    assert "took it over" in capsys.readouterr().err
    assert all(map(job.is_whole, DAYS))
    assert job.contents() == clean
    (winner,) = set(job.read("runs").query("status == 'succeeded'").run_id)
    assert set(job.read("trips").run_id) == {winner}


def test_a_file_that_is_cut_short_or_corrupt_fails_its_own_date_alone(job, clean, capsys):
    write_days(job)
    long = drive(f"{DAYS[0]} 09:00", np.random.default_rng(0).random((9000, 2)), 1).to_csv(
        index=False
    )
    cut_short, corrupt = (
        job.folder / f"feed/{d}" / n for d, n in ((DAYS[0], "b c.csv.gz"), (DAYS[2], "b.parquet"))
    )
    cut_short.write_bytes(gzip.compress(long.encode())[:-999])
    (job.folder / f"feed/{DAYS[2]}/a.csv").unlink()
    corrupt.write_bytes(b"PAR1 and no more")
    assert job.run(DAYS[0], until=DAYS[2]) == 1
    errors = job.read("runs").set_index("date").error
    assert pd.isna(errors[DAYS[1]])
    assert "may be cut" in job.read("runs").set_index("date").warning[DAYS[1]]
    assert str(cut_short) in errors[DAYS[0]] and str(corrupt) in errors[DAYS[2]]
    for file in (cut_short, corrupt):
        file.unlink()
    write_days(job)
    assert job.run(DAYS[0], "--catch-up", until=DAYS[2]) == 0
    assert job.contents() == clean
    assert job.stray_files() == []


def test_a_truncated_model_or_an_unwritable_warehouse_gives_one_message(job, capsys):
    write_days(job)
    Store(str(job.folder / "trained")).add(StoredModel({"model": "routetiming"}, {"a": np.ones(9)}))
    job.write("cut", "trained/routetiming/1.safetensors")
    faults = {
        "corrupt or cut short": ("model_store=trained", "model=routetiming"),
        "cannot be read or written": ("warehouse=city.yaml/inside",),
    }
    for cause, settings in faults.items():
        assert job.run(DAYS[0], *settings) == 1
        assert cause in capsys.readouterr().err
    assert not (job.folder / "warehouse").exists()


def test_every_vehicle_parked_at_one_spot(job):
    del (columns := dict(job.settings["feed"]["columns"]))["trip"]
    job.settings["feed"]["columns"] = columns
    job.write(
        pd.concat(drive(f"{DAYS[0]} 01:00", [(0, 0)] * 200, vehicle_id=str(n)) for n in range(100))
    )
    assert job.run(DAYS[0]) == 0
    assert job.read("rejects").reason.value_counts().to_dict() == {"parked": 20_000}
    assert job.read("trips").empty


def test_maintenance_changes_no_row_and_deletes_what_was_replaced(job, clean, capsys):
    write_days(job)
    assert job.run(DAYS[0], until=DAYS[2]) == job.run(DAYS[1]) == 0
    options = job.arguments(DAYS[0])[:2]
    assert main(["maintain", *options]) == 0
    assert len(list(maintain(str(job.folder / "warehouse"), {}, keep_days=0))) == len(
        tables.WAREHOUSE
    )
    assert job.contents() == clean
    assert len(job.read("runs")) == 4
    for table, files in (("points", 3), ("runs", 1)):
        stored = list((job.folder / "warehouse" / table).rglob("part-*.parquet"))
        assert len(stored) == len(job.delta(table).file_uris()) == files
    assert main(["maintain", *options, "--set=warehouse=nowhere"]) == 1


def age(job, days):
    """Move everything that has happened to the warehouse into the past."""
    for file in (job.folder / "warehouse").rglob("*.*"):
        then_s = file.stat().st_mtime - days * 86_400
        if file.suffix == ".json":
            actions = [json.loads(line) for line in file.read_text().splitlines()]
            for removed in filter(None, (action.get("remove") for action in actions)):
                removed["deletionTimestamp"] -= days * 86_400_000
            file.write_text("\n".join(map(json.dumps, actions)))
        os.utime(file, (then_s, then_s))


def test_a_replaced_file_is_kept_for_the_days_asked_and_no_longer(job):
    write_days(job)
    assert job.run(DAYS[0]) == 0
    (first,) = (job.folder / "warehouse/points").rglob("part-*")
    age(job, 100)
    assert job.run(DAYS[0]) == 0
    age(job, 10)
    job.delta("points").create_checkpoint()  # Which forgets what was replaced over 7 days ago.
    command = ["maintain", *job.arguments(DAYS[0])[:2], "--keep-days"]
    assert main([*command, "30"]) == 0
    before = DeltaTable(job.folder / "warehouse/points", version=1)
    assert before.file_uris() == [str(first)]
    assert before.to_pyarrow_dataset().to_table().num_rows == len(job.read("points"))
    assert job.delta("points").metadata().configuration["delta.deletedFileRetentionDuration"] == (
        "interval 31 days"
    )
    assert main([*command, "9"]) == 0
    assert not first.exists()


def test_a_killed_runs_files_are_deleted_and_a_running_ones_are_not(job, clean):
    write_days(job)
    assert job.run(DAYS[0], until=DAYS[2]) == 0
    folder = next((job.folder / "warehouse/points").glob("city=*/date=*"))
    days_old = {"part-killed-a": 3, "part-killed-b": 2, "part-slow-a": 3, "part-slow-b": 0}
    for name, days in days_old.items():
        (folder / f"{name}.parquet").write_text("half a file")
        os.utime(folder / f"{name}.parquet", (time.time() - days * 86_400,) * 2)
    assert job.contents() == clean
    assert main(["maintain", *job.arguments(DAYS[0])[:2], "--keep-days=1"]) == 0
    assert sorted(file.stem for file in job.stray_files()) == ["part-slow-a", "part-slow-b"]


def test_files_that_the_driver_cannot_see_are_never_committed(job, monkeypatch, capsys):
    write_days(job)
    check = Run._check

    def lose_a_file(run, *arguments):
        file = run.report.files[-1]
        (job.folder / "warehouse" / file.table / file.path).unlink()
        check(run, *arguments)

    monkeypatch.setattr(Run, "_check", lose_a_file)
    assert job.run(DAYS[0]) == 1
    assert "every machine of the cluster shares" in capsys.readouterr().err
    assert not (job.folder / "warehouse/points").exists()
