import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from trajlib.cli import main
from trajlib.cli.actions import dates_to_run
from trajlib.config.file import load_config

GOOD = """
city: porto
timezone: Europe/Lisbon
roads: {path: maps/porto.osm.pbf}
feed:
  path: raw/{date}/
  columns: {vehicle: taxi, time: t, lon: x, lat: y}
warehouse: s3a://bucket/warehouse
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "city.yaml").write_text(GOOD)
    return tmp_path / "city.yaml"


def test_paths_start_at_the_config_and_urls_are_left_alone(file):
    config = load_config(file, ["cleaning.stay_s=300", "spark.spark.a.b=2", "feed.keep=[fare]"])
    assert config.roads.path == str(file.parent / "maps/porto.osm.pbf")
    assert config.feed.path == str(file.parent / "raw/{date}")
    assert config.warehouse == "s3a://bucket/warehouse"
    assert (config.cleaning.stay_s, config.spark, config.feed.keep) == (
        300,
        {"spark.a.b": "2"},
        ("fare",),
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(file, encoding):
    expected = load_config(file)
    file.write_text(GOOD, encoding, newline="\r\n")
    assert load_config(file) == expected


@pytest.mark.parametrize("example", sorted((Path(__file__).parent.parent / "conf").glob("*.yaml")))
def test_the_examples_load(example):
    assert load_config(example).city


@pytest.mark.parametrize(
    ("arguments", "messages"),
    [
        (
            ["--set", "step=5", "--set", "timezone=Porto"],
            ["did you mean step_s", "not a time zone"],
        ),
        (["--set", "step_s=0"], ["step_s", "not 0"]),
        (["--set", "feed.columns.lat="], ["lon and lat"]),
        (["--set", "roads.place=Porto"], ["exactly one"]),
        (["--set", "feed.keep=[status]"], ["already has a column called status"]),
        (["--set", "feed.path=raw/{date:%Y-%m}"], ["must include the day"]),
        (["--set", "step_s"], ["key.path=value"]),
        (["--model", "hnm"], ["no model called 'hnm'", "hmm"]),
        (["--model", "routetiming"], ["No version of routetiming", "trajlib train"]),
        (["--model", "hmm@2"], ["no versions to pin"]),
        (["--model", "hmm", "--set", "roads="], ["needs roads"]),
        (["--date", "2024-05-02", "--until", "2024-05-01"], ["before"]),
        (["--date", "2004-05-02", "--until", "2024-05-01"], ["1,000"]),
        (["--config", "absent.yaml"], ["absent.yaml"]),
    ],
)
def test_mistakes_exit_with_2_and_one_message(file, capsys, arguments, messages):
    assert main(["recover", "--config", str(file), *arguments]) == 2
    printed = capsys.readouterr().err
    assert all(message in printed for message in messages)


def test_a_repeated_key_is_an_error(file, capsys):
    file.write_text(GOOD + "city: lisbon\n")
    assert main(["recover", "--config", str(file)]) == 2
    assert "'city' is set twice" in capsys.readouterr().err


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_default_date_is_yesterday_in_the_city(zone):
    today = datetime.datetime.now(ZoneInfo(zone)).date()
    assert dates_to_run(None, None, zone) == [today - datetime.timedelta(1)]
