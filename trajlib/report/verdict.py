"""The first screen: whether the night is good, and why."""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from trajlib.report import recent, wording
from trajlib.report.pages import Section
from trajlib.warehouse import ledger
from trajlib.warehouse.checks import departures
from trajlib.warehouse.ledger import RunRow

RUNS_SHOWN = 10
BEFORE_A_DEPARTURE = "|".join(f" (?={re.escape(m.words)} is )" for m in departures.MEASURES)
PROVISIONAL = (
    "It is provisional: the next morning's fixes had not arrived, so the last trips may be cut "
    "short."
)


class Grade(NamedTuple):
    """How a night went. The mark says it to those who cannot tell the colours."""

    style: str
    mark: str
    words: str


GOOD = Grade("good", "✓", "A good night")
WARNED = Grade("warned", "!", "Written, but needs a look")
FAILED = Grade("failed", "✕", "Failed: nothing was written")
HALF_WRITTEN = Grade("failed", "✕", "Half written: do not use this date")
NOT_RUN = Grade("absent", "·", "Not run")


class Verdict(NamedTuple):
    """A night's grade, and what is wrong with it."""

    grade: Grade
    faults: list[str]


def verdict_section(
    date: datetime.date, runs: Sequence[RunRow], shown: Callable[[str], str]
) -> Section:
    """Judge a date and those before it. `shown` makes a run's message fit for the page."""
    latest = {day: run for (_, day), run in ledger.latest_runs(runs).items()}
    nights = ledger.whole_nights(latest)
    tries = {
        day: sorted((run for run in runs if run["date"] == day), key=itemgetter("started_at"))
        for day in recent.dates_shown(date, latest)
    }
    verdicts = {day: _judge(latest.get(day), own, nights) for day, own in tries.items()}
    grade, faults = verdicts[date]
    run = latest[date]
    reasons = _merits(run, nights) if grade is GOOD else [shown(fault) for fault in faults]
    if run["provisional"] and ledger.is_whole(run):
        reasons.append(PROVISIONAL)
    facts = {
        "grade": grade,
        "reasons": reasons,
        "grades": {day: verdict.grade for day, verdict in verdicts.items()},
        "comparisons": recent.comparisons(run, latest, faults),
        "tries": [
            tried | {"note": shown(tried["error"] or tried["warning"] or "")}
            for tried in reversed(tries[date][-RUNS_SHOWN:])
        ],
    }
    return Section(facts, {})


def _judge(
    run: RunRow | None, tries: Sequence[RunRow], nights: Mapping[datetime.date, RunRow]
) -> Verdict:
    if run is None:
        return Verdict(NOT_RUN, [])
    if ledger.is_half_written(run):
        cause = run["error"] or "Its run is still going, or was stopped."
        return Verdict(HALF_WRITTEN, [cause, "Wait for the run, or run the date again."])
    if not ledger.is_whole(run):
        return Verdict(FAILED, [run["error"] or "Its run gave no cause."])
    faults = re.split(BEFORE_A_DEPARTURE, run["warning"]) if run["warning"] else []
    # Earlier dates may have been filled in since this one was checked.
    for found in departures.departures(run, nights):
        if not any(fault.startswith(found.partition(" is ")[0]) for fault in faults):
            faults.append(found)
    if (last := tries[-1])["run_id"] != run["run_id"] and last["error"]:
        faults.append(f"A later run failed, and left this date as it was. {last['error']}")
    return Verdict(WARNED if faults else GOOD, faults)


def _merits(run: RunRow, nights: Mapping[datetime.date, RunRow]) -> list[str]:
    before = len(departures.recent_nights(run["date"], nights))
    if before >= departures.ENOUGH_NIGHTS:
        merits = [f"It passed every check, and is like the {before} nights before it."]
    else:
        merits = ["It passed every check. There are too few earlier nights to compare it with."]
    if run["holdout_error_m"] is not None:
        merits.append(_holdout_words(run))
    elif recent.is_matched(run):
        merits.append(f"{wording.percent(run['matched_share'])} of its fixes lie on roads.")
    return merits


def _holdout_words(run: RunRow) -> str:
    words = f"Fixes that were hidden as a test were missed by {run['holdout_error_m']:,.0f} m"
    if ratio := run["holdout_vs_linear"]:
        words += f", where straight lines miss by {run['holdout_error_m'] / ratio:,.0f} m"
    return f"{words}."
