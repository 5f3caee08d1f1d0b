"""Sets a night against what it would replace, and against the nights before it."""

import datetime
import statistics
from collections.abc import Mapping

import pyarrow.compute as pc

from trajlib.config.city import ChecksConfig
from trajlib.core.clocks import DAY
from trajlib.core.delta import open_delta
from trajlib.warehouse import ledger
from trajlib.warehouse.checks.feed import Delivery
from trajlib.warehouse.day import Day
from trajlib.warehouse.delta import dataset_of, table_location
from trajlib.warehouse.ledger import RunRow

RECENT_DAYS = 14
ENOUGH_NIGHTS = 3
MEASURES = {"fixes_used": "used fixes", "trips": "trips", "raw_length_m": "metres between fixes"}
NOISE_M = 100.0


def check_volume(
    limits: ChecksConfig, delivery: Delivery, day: Day, latest: Mapping[datetime.date, RunRow]
) -> None:
    """Fail a date that would replace a fuller one, and warn of one that is thin."""
    now = day.as_row(unfiled=0)
    before = latest.get(day.date)
    if before is not None and ledger.claimed_at(before) == ledger.NEVER:
        before = None
    losses = _losses(now, before, limits.max_lost_share) if before else None
    if losses and (commonest := (day.figures.rejected + day.figures.undated).most_common(1)):
        losses += f" Most rejects are {commonest[0][0]}."
    is_fatal = losses is not None
    findings = [losses or _thinness(now, latest, limits.min_volume_share)]
    for neighbour in sorted(delivery.broken & {day.date - DAY, day.date + DAY}):
        findings.append(f"Trips over midnight may be cut. {delivery.unusable[neighbour]}")
        is_fatal |= before is not None and _dated_fixes(now) != _dated_fixes(before)
    if finding := " ".join(filter(None, findings)):
        (day.stop if is_fatal else day.warnings.append)(finding)


def _dated_fixes(run: RunRow) -> int:
    return int(run["fixes_read"] - run["fixes_undated"])


def _losses(now: RunRow, before: RunRow, most_share: float) -> str | None:
    lost = [
        f"{now[name]:,.0f} {words} where it had {before[name]:,.0f}"
        for name, words in MEASURES.items()
        if (before[name] or 0) - now[name]
        > max(most_share * (before[name] or 0), NOISE_M if name == "raw_length_m" else 0)
    ]
    if not lost:
        return None
    if now["fixes_read"] < (1 - most_share) * before["fixes_read"]:
        cause = "The feed has fewer rows. Is a file missing or cut short?"
    elif now["fixes_used"] < (1 - most_share) * before["fixes_used"]:
        cause = (
            f"{now['fixes_rejected']:,} fixes are rejected, and {before['fixes_rejected']:,} were."
        )
    else:
        cause = "The feed has as many fixes. Have their positions or ids been damaged?"
    return f"The date would have {', and '.join(lost)} (checks.max_lost_share). {cause}"


def _thinness(
    now: RunRow, latest: Mapping[datetime.date, RunRow], least_share: float
) -> str | None:
    recent = [
        _dated_fixes(run)
        for date, run in latest.items()
        if ledger.is_whole(run) and 0 < (now["date"] - date).days <= RECENT_DAYS
    ]
    usual = statistics.median(recent) if len(recent) >= ENOUGH_NIGHTS else 0
    if _dated_fixes(now) >= least_share * usual:
        return None
    return (
        f"The feed has {_dated_fixes(now):,} fixes, and recent nights had about {usual:,.0f} "
        "(checks.min_volume_share)."
    )


def with_raw_length(warehouse: str, run: RunRow) -> RunRow:
    """Work out the distance between a date's fixes, for a release that did not record it."""
    is_wanted = run["raw_length_m"] is None and ledger.is_whole(run)
    stored = open_delta(table_location(warehouse, "trips")) if is_wanted else None
    if stored is None:
        return run
    is_ours = (pc.field("city") == run["city"]) & (pc.field("date") == run["date"])
    is_ours &= pc.field("length_vs_raw") > 0
    raw_m = {"raw_m": pc.field("length_m") / pc.field("length_vs_raw")}
    lengths = dataset_of("trips", stored).to_table(raw_m, is_ours)["raw_m"]
    return run | {"raw_length_m": pc.sum(lengths).as_py()}
