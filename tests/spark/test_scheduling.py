import datetime
import json

import pandas as pd
import pytest
from deltalake import write_deltalake

from tests.spark.job import drive
from trajlib.cli import main
from trajlib.simulate.receiver import observe

DAYS = [datetime.date(2025, 6, day) for day in range(1, 11)]
EAST = [(x, 0) for x in range(-1500, 1500, 500)]


def summary(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_catching_up_runs_the_missed_dates_and_redoes_one_whose_morning_was_missing(job, capsys):
    job.settings["feed"]["path"] = "feed/{date}"
    night = drive(f"{DAYS[0]} 23:57", EAST)
    job.write(night[:3], f"feed/{DAYS[0]}/a.csv")
    assert job.run(None, "--catch-up", until=DAYS[0]) == 0
    assert [(d["date"], d["provisional"]) for d in summary(capsys)["dates"]] == [
        (str(DAYS[0]), True)
    ]

    job.write(pd.concat([night[3:], drive(f"{DAYS[1]} 09:00", EAST)]), f"feed/{DAYS[1]}/a.csv")
    for date in DAYS[3:5]:
        job.write(drive(f"{date} 09:00", EAST), f"feed/{date}/a.csv")
    assert job.run(None, "--catch-up", until=DAYS[3]) == 1
    told = summary(capsys)
    assert told["status"] == "failed"
    assert [d["status"] for d in told["dates"]] == ["succeeded", "succeeded", "failed", "succeeded"]
    assert job.read("trips").fixes.tolist() == [6, 6, 6]

    job.write(drive(f"{DAYS[2]} 09:00", EAST), f"feed/{DAYS[2]}/late.csv")
    for due in ([str(DAYS[1]), str(DAYS[2])], []):  # The late day is also the morning of another.
        assert job.run(None, "--catch-up", until=DAYS[3]) == 0
        assert [d["date"] for d in summary(capsys)["dates"]] == due
    assert job.run(DAYS[0], "step_s=-1") == 2
    assert "step_s" in summary(capsys)["error"]


def test_gates_keep_a_good_night_until_they_are_forced(job, capsys):
    good = drive(f"{DAYS[0]} 09:00", EAST)
    job.write(good)
    assert job.run(DAYS[0]) == 0
    jumpy = drive(f"{DAYS[0]} 09:00", [(0, 9e4 * i) for i in range(30)], 1, trip_id="jumpy")
    for cause, feed in (
        ("max_lost_share", good[:2]),
        ("rejected as jump", pd.concat([good[:2], jumpy])),
    ):
        job.write(feed)
        assert job.run(DAYS[0]) == 1
        assert cause in summary(capsys)["dates"][0]["error"]
    assert job.read("trips").fixes.tolist() == [6]
    assert job.is_whole(DAYS[0])
    job.write(good[:2])
    assert job.run(DAYS[0], "--force") == 0
    assert "had 6" in summary(capsys)["dates"][0]["warning"]
    job.write(good[:0])
    assert job.run(DAYS[0], "--force") == 1
    assert job.read("trips").fixes.tolist() == [2]


@pytest.mark.parametrize("layout", ["csv", "parquet", "delta"])
def test_a_partitioned_feed_is_read_only_near_the_date(job, layout):
    night = drive(f"{DAYS[0]} 23:57", EAST)
    fixes = pd.concat([night, drive(f"{DAYS[8]} 09:00", EAST)])
    fixes = fixes.assign(dt=fixes.time.dt.date, year=2025, month=6, day=fixes.time.dt.day)
    fixes["time"] = fixes.time.dt.tz_convert("UTC").dt.as_unit("us")
    folder = job.folder / "feed"
    if layout == "csv":
        for date, rows in fixes.groupby("dt"):
            job.write(rows, f"feed/source=a/dt={date:%Y%m%d}/a.csv")
    elif layout == "parquet":
        fixes.to_parquet(folder, partition_cols=["year", "month", "day", "vehicle_id"], index=False)
    else:
        write_deltalake(folder, fixes.reset_index(drop=True), partition_by="dt")
    (far,) = (
        f
        for f in folder.rglob("*.*")
        if any(p.endswith("9") for p in f.relative_to(folder).parent.parts)
    )
    far.write_text("broken")
    assert job.run(DAYS[0]) == 0
    assert job.read("trips")[["vehicle_id", "fixes"]].to_numpy().tolist() == [["v", 6]]
    assert job.run(DAYS[0], "feed.date_partition=false") == 1


def test_a_gpu_that_is_asked_for_and_absent_is_an_error(job, capsys, request):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("This machine has one.")
    job.write(drive(f"{DAYS[0]} 09:00", EAST))
    stored = request.path.parents[1] / "models/format-1/trajweaver/1.json"
    assert job.run(DAYS[0], f"model={stored}", "device=gpu") == 1
    assert "given the GPU cuda:0, but torch sees 0" in summary(capsys)["error"]
    assert job.run(DAYS[0], f"model={stored}") == 0
    assert summary(capsys)["dates"][0]["device"] == "cpu"


def test_a_dead_date_does_not_keep_later_ones_from_running(job, capsys):
    job.settings["feed"]["path"] = "feed/{date}"
    purged = job.write(drive(f"{DAYS[0]} 09:00", EAST), f"feed/{DAYS[0]}/a.csv")
    for date in DAYS[6:8]:
        job.write(drive(f"{date} 09:00", EAST), f"feed/{date}/a.csv")
    assert job.run(DAYS[0]) == job.run(DAYS[6]) == 0
    purged.unlink()
    assert job.run(None, "--catch-up", until=DAYS[7]) == 1
    assert [d["status"] for d in summary(capsys)["dates"]] == ["failed", "succeeded"]


def test_rows_with_no_time_do_not_count_as_volume(job):
    days = pd.concat(drive(f"{date} 09:00", EAST) for date in DAYS[:5])
    job.write(days.to_csv(index=False) + "junk\n" * 5)
    assert job.run(DAYS[0]) == job.run(DAYS[0]) == 0
    assert job.read("runs").warning.isna().all()


def test_a_damaged_delivery_never_replaces_a_good_night(job, truth, day, capsys):
    good = observe(truth, every_s=60).sort_values("time")
    text = job.write(good).read_text()
    assert job.run(day) == 0
    before = job.contents()
    first = good.groupby("trip_id")[["lon", "lat"]].transform("first")
    for causes, feed in (
        (["used fixes", "cut short"], text[: len(text) * 2 // 3]),
        (
            ["used fixes", "unreadable_position"],
            good.assign(lat=good.lat.where(good.index % 5 > 1)),
        ),
        (["0 metres between fixes"], good.assign(lon=first.lon, lat=first.lat)),
        (["12 trips"], good.assign(trip_id=good.vehicle_id)),
    ):
        job.write(feed)
        assert job.run(day) == 1
        told = summary(capsys)
        assert all(cause in told["dates"][0]["error"] for cause in causes)
        assert told["outstanding"] == [str(day)]
    assert job.contents() == before
    assert job.stray_files() == []
    job.write(good[good.index % 20 > 0])
    assert job.run(day) == 0


def caught_up(job, capsys, until, status=0):
    assert job.run(None, "--catch-up", until=until) == status
    told = summary(capsys)
    return [datetime.date.fromisoformat(d["date"]) for d in told["dates"]], told["outstanding"]


@pytest.mark.parametrize("path", ["feed/{date}", "feed"])
def test_a_late_file_for_a_finished_date_is_picked_up_however_late(job, capsys, path):
    job.settings["feed"]["path"] = path
    dates = [DAYS[0] + datetime.timedelta(n) for n in range(13)]
    for date in dates:
        job.write(drive(f"{date} 09:00", EAST), f"feed/{date}/a.csv")
    assert job.run(dates[0], until=dates[10]) == 0
    assert caught_up(job, capsys, dates[10]) == ([], [])

    job.write(drive(f"{dates[1]} 15:00", EAST, trip_id="late"), f"feed/{dates[1]}/b.csv")
    job.write(drive(f"{dates[4]} 09:00", EAST)[::-1], f"feed/{dates[4]}/a.csv")  # Only saved again.
    (job.folder / f"feed/{dates[0]}/a.csv").unlink()  # Purged.
    assert caught_up(job, capsys, dates[11]) == ([dates[1], dates[11]], [])
    assert job.read("trips").groupby("date").size().tolist() == [1, 2, *[1] * 10]
    version = job.delta("runs").version()
    assert caught_up(job, capsys, dates[11]) == ([], [])
    assert job.delta("runs").version() == version


def test_no_failed_or_skipped_date_is_forgotten(job, capsys):
    job.settings["feed"]["path"] = "feed/{date}"
    skipped, failed, last = DAYS[1], DAYS[2], DAYS[0] + datetime.timedelta(30)
    for date in (DAYS[0], skipped, last):
        job.write(drive(f"{date} 09:00", EAST), f"feed/{date}/a.csv")
    assert [job.run(date) for date in (DAYS[0], failed, last)] == [0, 1, 0]
    assert [main(["status", *job.arguments(date)]) for date in DAYS[:3]] == [0, 1, 1]
    assert caught_up(job, capsys, last) == ([skipped], [str(failed)])
    job.write(drive(f"{failed} 09:00", EAST), f"feed/{failed}/a.csv")
    assert caught_up(job, capsys, last) == ([failed], [])
