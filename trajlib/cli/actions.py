"""What each command does. Each returns its exit status.

Imports are lazy, so that `--help` and a usage error answer at once.
"""

import argparse
import contextlib
import datetime
import json
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from zoneinfo import ZoneInfo

lazy import pandas as pd

from trajlib.core.errors import ConfigError, DataError, TrajlibError
lazy from trajlib.cli.demo import run_demo
lazy from trajlib.cli.init.command import write_config
lazy from trajlib.cli.training import train_model
lazy from trajlib.cli.warm_up import compile_kernels
lazy from trajlib.config.city import Config
lazy from trajlib.config.file import load_config
lazy from trajlib.learning import prepared
lazy from trajlib.learning.comparison import Case
lazy from trajlib.learning.history_tables import SPLITS
lazy from trajlib.learning.registry import model_names
lazy from trajlib.learning.store import Store, path_of
lazy from trajlib.report.curves import evaluation_page, offer_page
lazy from trajlib.report.night import night_page
lazy from trajlib.report.pages import save_page
lazy from trajlib.spark.jobs.catch_up import dates_due
lazy from trajlib.spark.jobs.evaluation import evaluate_model
lazy from trajlib.spark.jobs.history import prepare_history
lazy from trajlib.spark.jobs.job_session import start_session_meanwhile
lazy from trajlib.spark.jobs.nightly import recover_city
lazy from trajlib.spark.session import class_archive, install
lazy from trajlib.warehouse import ledger, maintenance, outstanding
lazy from trajlib.warehouse.export import export_table

log = logging.getLogger(__name__)

MAX_DATES = 1000
SUMMARISED = [
    *("city", "date", "status", "run_id", "model_version", "device", "fixes_read"),
    *("fixes_rejected", "trips", "points", "provisional", "warning", "error"),
]


def _load_config(options: argparse.Namespace) -> Config:
    config = load_config(options.config, options.set)
    model = getattr(options, "model", None)
    return config.model_copy(update={"model": model}) if model else config


def dates_to_run(
    first: datetime.date | None, last: datetime.date | None, timezone: str
) -> list[datetime.date]:
    """List a range of dates, which by default is yesterday in the city."""
    day = datetime.timedelta(days=1)
    first = first or datetime.datetime.now(ZoneInfo(timezone)).date() - day
    count = ((last or first) - first).days + 1
    if count < 1:
        raise ConfigError(f"--until {last} is before --date {first}.")
    if count > MAX_DATES:
        raise ConfigError(f"That is {count:,} dates, and one run may have {MAX_DATES:,}.")
    return [first + i * day for i in range(count)]


def _dates_to_catch_up(options: argparse.Namespace, config: Config) -> list[datetime.date]:
    (last,) = dates_to_run(options.until, None, config.timezone)
    dates_to_run(options.date or last, last, config.timezone)  # Refuses a bad range at once.
    if len(dates := dates_due(config, options.date, last)) > MAX_DATES:
        raise ConfigError(
            f"{len(dates):,} dates from {dates[0]} are outstanding. Name a later --date."
        )
    return dates


def init(options: argparse.Namespace) -> int:
    """Print or write a config guessed from a sample."""
    roads = [f"roads.path={json.dumps(options.roads)}"] if options.roads else []
    write_config(options.file, [*roads, *options.set], options.output)
    return 0


def recover(options: argparse.Namespace) -> int:
    """Run the nightly job. The last line that it prints is a summary for schedulers."""
    runs: list[dict[str, Any]] = []
    began = time.monotonic()
    exit_status = 0
    failure = None
    config = None
    dates: list[datetime.date] = []
    try:
        config = _load_config(options)
        (last,) = dates_to_run(options.until or options.date, None, config.timezone)
        start_session_meanwhile(config, last)
        if options.catch_up:
            dates = _dates_to_catch_up(options, config)
        else:
            dates = dates_to_run(options.date, options.until, config.timezone)
        for run in recover_city(config, dates, force=options.force):
            runs.append(run)
    except TrajlibError as error:
        exit_status = error.report()
        failure = str(error)
    for run in runs:
        if not failure or run["error"] != failure:
            _tell(run)
    exit_status = exit_status or int(any(run["error"] for run in runs))
    summary = {
        "status": "failed" if exit_status else "succeeded",
        "error": failure,
        "outstanding": _outstanding(config, dates, runs) if config else [],
        "seconds": round(time.monotonic() - began, 1),
    }
    print(
        json.dumps(
            summary | {"dates": [{key: run[key] for key in SUMMARISED} for run in runs]},
            default=str,
        )
    )
    return exit_status


def _outstanding(
    config: Config, dates: list[datetime.date], runs: list[dict[str, Any]]
) -> list[datetime.date]:
    """List the dates that this command did not write, and any others that are not whole."""
    unwritten = set(dates) - {run["date"] for run in runs if not run["error"]}
    with contextlib.suppress(TrajlibError):  # The run has already said what is wrong there.
        unwritten |= outstanding.unfinished(ledger.latest_by_date(config.warehouse, config.city))
    return sorted(unwritten)


def _tell(run: dict[str, Any]) -> None:
    if run["warning"]:
        print(f"warning: {run['date']}: {run['warning']}", file=sys.stderr)
    if run["error"]:
        print(f"error: {run['date']} was not written. {run['error']}", file=sys.stderr)
    else:
        print(
            "{city} {date}: {fixes_read:,} fixes read, {fixes_rejected:,} rejected; "
            "{trips:,} trips with {points:,} points written".format(**run)
        )


def status(options: argparse.Namespace) -> int:
    """Say from `runs` whether some dates are whole, for a scheduler that gets no exit status."""
    config = _load_config(options)
    latest = ledger.latest_by_date(config.warehouse, config.city)
    dates = dates_to_run(options.date, options.until, config.timezone)
    for date in dates:
        run = latest.get(date, {"status": "not run", "error": None})
        print(f"{config.city} {date}: {run['status']}. {run['error'] or ''}".strip())
    return int(not all(date in latest and ledger.is_whole(latest[date]) for date in dates))


def report(options: argparse.Namespace) -> int:
    """Write a date's report."""
    config = _load_config(options)
    (date,) = dates_to_run(options.date, None, config.timezone)
    output = options.output or f"report-{config.city}-{date}.html"
    save_page(night_page(config, date, is_redacted=not options.unredacted), output)
    print(f"The report is in {output}")
    return 0


def export(options: argparse.Namespace) -> int:
    """Write some dates of a table as GeoParquet or GeoJSON."""
    config = _load_config(options)
    dates = dates_to_run(options.date, options.until, config.timezone)
    rows = export_table(config, options.table, dates[0], dates[-1], options.output)
    print(f"{rows:,} rows of {options.table} are in {options.output}")
    return 0


def maintain(options: argparse.Namespace) -> int:
    """Compact and vacuum the tables."""
    config = _load_config(options)
    history = prepared.all_locations(config.model_store) if config.model_store else {}
    for line in maintenance.maintain(config.warehouse, history, options.keep_days):
        print(line, flush=True)
    return 0


def prepare(options: argparse.Namespace) -> int:
    """Prepare the history."""
    config = _load_config(options)
    facts = prepare_history(config).facts
    line = "{}: {trips:,} trips with {fixes:,} fixes, starting from {first_start} to {last_start}"
    print(*(line.format(split, **facts[split]) for split in SPLITS), sep="\n")
    print("rejected:", ", ".join(f"{n:,} {why}" for why, n in facts["rejected"].items()) or "none")
    return 0


def train(options: argparse.Namespace) -> int:
    """Train a version."""
    config = _load_config(options)
    print(train_model(config, options.minutes, is_experiment=options.experiment))
    return 0


def evaluate(options: argparse.Namespace) -> int:
    """Print a table of figures for each case."""
    config = _load_config(options)
    if options.sparse is not None and options.dense is None:
        raise ConfigError("--sparse needs --dense, the same trips in full.")
    cases = [Case(*case) for case in options.cases]
    sparse = config.feed.path if options.sparse == "" else options.sparse
    rows = evaluate_model(config, cases, options.dense, sparse, options.trips)
    for case, figures in pd.DataFrame(rows).groupby("case", sort=False):
        table = figures.drop(columns="case").set_index("method").T.rename_axis(columns=case)
        print(table.to_string(na_rep="", float_format="{:.6g}".format), end="\n\n")
    if options.json:
        try:
            options.json.write_text(json.dumps(rows, indent=1))
        except OSError as error:
            raise TrajlibError(f"Cannot write the figures: {error}") from None
    usual = f"{config.model_store or config.warehouse}/evaluation.html"
    offer_page(evaluation_page(config.city, rows), options.curves or usual)
    return 0


def _store(config: Config) -> Store:
    if config.model_store is None:
        raise ConfigError("The config has no `model_store`.")
    return Store(config.model_store, config.city)


def models(options: argparse.Namespace) -> int:
    """List the city's stored versions."""
    config = _load_config(options)
    store = _store(config)
    try:
        promoted = store.promoted(has_roads=config.roads is not None)
    except DataError as error:
        promoted = None
        log.warning("The promoted version cannot be used: %s", error)
    stored = [f"{name}@{number}" for name in model_names() for number in store.versions(name)]
    if not stored:
        log.warning("%s holds no version for %s.", store.location, config.city)
    for pinned in stored:
        try:
            info = store.describe(path_of(pinned))
        except DataError as error:
            print(f"{pinned}  {error}")
            continue
        role = "promoted" if pinned == promoted else "experiment" if info["is_experiment"] else ""
        score = f"{info['validation']['mean_vs_linear']:.3f} of linear's error"
        print(f"{pinned}  {info['trained_at'][:16]}  {score}  {role}".rstrip())
    return 0


def rollback(options: argparse.Namespace) -> int:
    """Undo the city's last promotion."""
    config = _load_config(options)
    store = _store(config)
    has_roads = config.roads is not None
    print(f"{store.roll_back(has_roads=has_roads)} is no longer promoted.")
    promoted = store.promoted(has_roads=has_roads)
    print(f"`auto` now takes {promoted or 'a model that needs no training'}.")
    return 0


def demo(options: argparse.Namespace) -> int:
    """Run the demo."""
    return run_demo(options.folder, options.minutes, options.set)


def setup(options: argparse.Namespace) -> int:
    """Fetch the jars and compile the kernels."""
    if options.jars_into:
        install.install_jars(options.jars_into, maven_mirror=options.maven_mirror)
    else:
        install.install_locally(maven_mirror=options.maven_mirror)
    log.info("Compiling what is not cached yet, which takes a few minutes the first time")
    logging.disable(logging.INFO)
    with ThreadPoolExecutor(1) as other_core:
        archived = None if options.jars_into else other_core.submit(class_archive.make_archive)
        compile_kernels()
    if archived:
        archived.result()
    return 0
