"""Reads the command line, and runs the action that it names."""

import argparse
import datetime
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from trajlib.cli import actions
from trajlib.core.errors import TrajlibError
from trajlib.core.storage import resolve

EXPORTED = (
    "trips",
    "points",
    "traversals",
    "edge_speeds",
    "stays",
    "vehicle_days",
    "map_issues",
    "edges",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(arguments)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for package in ("trajlib", "trajlib_models"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        return int(options.run(options))
    except TrajlibError as error:
        return error.report()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trajlib", description="Dense, on-road trajectories from sparse taxi GPS."
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    settable = argparse.ArgumentParser(add_help=False)
    settable.add_argument(
        "--set", action="append", default=[], metavar="KEY.PATH=VALUE", help="override a setting"
    )
    configured = argparse.ArgumentParser(add_help=False, parents=[settable])
    configured.add_argument("--config", type=Path, required=True, help="the city's YAML file")
    dated = argparse.ArgumentParser(add_help=False, parents=[configured])
    dated.add_argument("--date", type=_date, help="default: yesterday in the city's zone")
    ranged = argparse.ArgumentParser(add_help=False, parents=[dated])
    ranged.add_argument("--until", type=_date, help="the last date of a range")

    init = commands.add_parser("init", parents=[settable], help="guess a config from a sample")
    init.add_argument("file", type=Path, help="one of the feed's files, or their folder")
    init.add_argument("--roads", metavar="FILE", help="an OpenStreetMap extract or an edge file")
    init.add_argument("--output", "-o", type=Path, metavar="FILE", help="default: print it")
    init.set_defaults(run=actions.init)

    recover = commands.add_parser("recover", parents=[ranged], help="run the nightly job")
    recover.add_argument("--model", help="default: the config's, or else auto")
    recover.add_argument(
        "--catch-up",
        action="store_true",
        help="run every date that is outstanding, up to yesterday or --until",
    )
    recover.add_argument(
        "--force", action="store_true", help="write a date that fails a quality gate"
    )
    recover.set_defaults(run=actions.recover)

    status = commands.add_parser("status", parents=[ranged], help="fail unless dates are whole")
    status.set_defaults(run=actions.status)

    report = commands.add_parser("report", parents=[dated], help="write a date's page of HTML")
    report.add_argument("--output", "-o", metavar="FILE", help="default: report-CITY-DATE.html")
    report.add_argument(
        "--unredacted",
        action="store_true",
        help="show ids, the ends of sample trips, and places that few vehicles use",
    )
    report.set_defaults(run=actions.report)

    export = commands.add_parser("export", parents=[ranged], help="write GeoParquet or GeoJSON")
    export.add_argument("--table", choices=EXPORTED, default="trips", help="default: trips")
    export.add_argument(
        "--output", "-o", type=Path, metavar="FILE", required=True, help="….parquet or ….geojson"
    )
    export.set_defaults(run=actions.export)

    maintain = commands.add_parser(
        "maintain", parents=[configured], help="compact and vacuum the tables"
    )
    maintain.add_argument(
        "--keep-days", type=_positive(int), default=7, help="of replaced files; default: 7"
    )
    maintain.set_defaults(run=actions.maintain)

    prepare = commands.add_parser("prepare", parents=[configured], help="prepare the history")
    prepare.set_defaults(run=actions.prepare)

    train = commands.add_parser("train", parents=[configured], help="add a version of a model")
    train.add_argument("--model", help="default: routetiming, or with no roads trajweaver")
    train.add_argument("--minutes", type=_positive(float), default=15.0, help="default: 15")
    train.add_argument("--experiment", action="store_true", help="never promote this version")
    train.set_defaults(run=actions.train)

    evaluate = commands.add_parser("evaluate", parents=[configured], help="score a model")
    evaluate.add_argument("--model", help="default: the config's, or else auto")
    evaluate.add_argument(
        "--dense", type=_location, metavar="PATH", help="default: held-back history"
    )
    evaluate.add_argument(
        "--sparse",
        nargs="?",
        const="",
        type=_location,
        metavar="PATH",
        help="the dense trips' sparse feed; alone, the config's feed",
    )
    evaluate.add_argument(
        "--cases",
        nargs="+",
        type=_case,
        default=(),
        metavar="PATTERN-RATE",
        help="how to thin the dense trips; default: random-8, four others, and as prepared",
    )
    evaluate.add_argument(
        "--trips", type=_positive(int), default=5000, help="at most; default: 5000"
    )
    evaluate.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    evaluate.add_argument(
        "--curves", metavar="FILE", help="default: evaluation.html in the model store or warehouse"
    )
    evaluate.set_defaults(run=actions.evaluate)

    models = commands.add_parser("models", parents=[configured], help="list the stored versions")
    models.set_defaults(run=actions.models)
    rollback = commands.add_parser("rollback", parents=[configured], help="undo the last promotion")
    rollback.set_defaults(run=actions.rollback)

    demo = commands.add_parser("demo", parents=[settable], help="run it on a simulated city")
    demo.add_argument("--folder", type=Path, default=Path("demo"), help="default: demo")
    demo.add_argument(
        "--minutes", type=_positive(float), default=1.0, help="of training; default: 1"
    )
    demo.set_defaults(run=actions.demo)

    setup = commands.add_parser("setup", help="fetch Spark's jars and compile the kernels")
    setup.add_argument("--maven-mirror", metavar="URL", help="default: Maven Central")
    setup.add_argument("--jars-into", type=Path, metavar="FOLDER", help="for a Spark of your own")
    setup.set_defaults(run=actions.setup)
    return parser


def _date(text: str) -> datetime.date:
    try:
        date = datetime.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2014-06-15") from None
    if not 1971 <= date.year < 2199:
        raise argparse.ArgumentTypeError(f"{text} is not from 1971 to 2198")
    return date


def _positive(kind: type[float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < kind(text) < 1e9:
            raise ValueError(text)
        return kind(text)

    return positive_number


def _location(text: str) -> str:
    return text and resolve(text)


def _case(text: str) -> tuple[str, float]:
    if not (parts := re.fullmatch(r"(random|uniform|block)-([1-9]\d*(?:\.\d+)?)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like random-8, uniform-4 or block-16")
    return parts[1], float(parts[2])
