"""Puts one date's sections together, for `trajlib report`."""

import datetime
import logging
from collections.abc import Mapping

from trajlib.config.city import Config
from trajlib.core.clocks import DAY
from trajlib.core.errors import DataError
from trajlib.report import wording
from trajlib.report.issues import issues_section
from trajlib.report.pages import Section, render
from trajlib.report.privacy import UNREDACTED, Privacy
from trajlib.report.quality import quality_section
from trajlib.report.recent import is_matched
from trajlib.report.roads import read_roads
from trajlib.report.samples import samples_section
from trajlib.report.speeds import speeds_section
from trajlib.report.utilisation import utilisation_section
from trajlib.report.verdict import verdict_section
from trajlib.report.waiting import waiting_section
from trajlib.warehouse import ledger
from trajlib.warehouse.ledger import CityDate, RunRow
from trajlib.warehouse.reading import in_duckdb
from trajlib.warehouse.snapshot import Selection

log = logging.getLogger(__name__)


def night_page(config: Config, date: datetime.date, *, is_redacted: bool = True) -> str:
    """Give the page of a date that has been run, even if it failed."""
    runs = ledger.read_runs(config.warehouse, config.city)
    latest = ledger.latest_runs(runs)
    if (run := latest.get((config.city, date))) is None:
        raise DataError(f"{config.city} has no run for {date}. {_dates_on_offer(runs)}")
    privacy = Privacy() if is_redacted else UNREDACTED

    def shown(message: str) -> str:
        return wording.with_phrases(privacy.message(message, config.feed.path))

    sections = {"verdict": verdict_section(date, runs, shown)}
    if ledger.is_whole(run):
        sections |= _from_the_tables(config, run, latest, privacy)
    return render(
        "night.html",
        {name: made for section in sections.values() for name, made in section.drawings.items()},
        title=f"{config.city}, {date}",
        run=run,
        is_whole=ledger.is_whole(run),
        is_matched=is_matched(run),
        timezone=config.timezone,
        privacy=privacy,
        **{name: section.facts for name, section in sections.items()},
    )


def _from_the_tables(
    config: Config, run: RunRow, latest: Mapping[CityDate, RunRow], privacy: Privacy
) -> dict[str, Section]:
    date = run["date"]
    log.info("Reading %s points", f"{run['points']:,}")
    database = with_eve = in_duckdb(Selection(config.warehouse, config.city, date, date))
    if (eve := latest.get((config.city, date - DAY))) and ledger.is_whole(eve):
        with_eve = in_duckdb(Selection(config.warehouse, config.city, date - DAY, date))
    roads = read_roads(database, run["network_id"], privacy.least_passes)
    sections = {
        "quality": quality_section(database, config.warehouse, run),
        "fleet": utilisation_section(database, with_eve, date, config.timezone),
        "waiting": waiting_section(database, run["network_id"], roads, privacy),
        "issues": issues_section(database, roads, privacy),
        "samples": samples_section(
            database, config.timezone, roads, privacy, is_matched=is_matched(run)
        ),
    }
    if roads and len(roads.driven):
        sections["speeds"] = speeds_section(database, roads)
    return sections


def _dates_on_offer(runs: list[RunRow]) -> str:
    dates = sorted(run["date"] for run in runs)
    return (
        f"Its runs are from {dates[0]} to {dates[-1]}." if dates else "Run `trajlib recover` first."
    )
