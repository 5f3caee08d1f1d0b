"""Decides whether a date's recovered trips fit the map and the model well enough to write."""

from trajlib.config.city import ChecksConfig
from trajlib.core.counts import median
from trajlib.fleet.map_fit import map_warning
from trajlib.quality.invariants import describe_violations
from trajlib.recovery.recoverer import too_many_failures
from trajlib.warehouse.checks import advice
from trajlib.warehouse.day import ENOUGH_TRIPS, Day
lazy from trajlib.feeds.whereabouts import is_swapped

PATCHY_SHARE = 0.8


def check_recovery(
    limits: ChecksConfig, day: Day, timezone: str, *, has_map: bool, is_matched: bool
) -> None:
    """Fail a date that does not fit the map or the model."""
    if not day.trips:
        return
    totals = day.figures.totals
    if garbled := totals["garbled"]:
        finding = f"{garbled:,} trips have broken letters in a kept column."
        day.warnings.append(f"{finding} {advice.GARBLED}")
    day.warnings += day.figures.readings.warnings()
    day.warnings += describe_violations(day.figures.violations)
    if contradiction := map_warning(totals):
        day.warnings.append(contradiction)
    if failure := too_many_failures(totals["failed"], day.trips, [*day.figures.model_errors]):
        day.error = failure
    elif swapped := _swapped(day, timezone, has_map=has_map):
        day.stop(f"{swapped} {advice.SWAPPED}")
    elif is_matched and day.trips >= ENOUGH_TRIPS:
        day.stop(_misfit(limits, day))


def _swapped(day: Day, timezone: str, *, has_map: bool) -> str | None:
    figures = day.figures
    if has_map:
        if figures.totals["on_map"] < day.trips / 2 < figures.totals["on_map_if_swapped"]:
            return "Most trips start off the map, but on it if lon is read as lat."
    elif is_swapped(median(figures.start_lons) or 0, median(figures.start_lats) or 0, timezone):
        return f"Most trips start in {timezone} only if lon is read as lat."
    return None


def _misfit(limits: ChecksConfig, day: Day) -> str | None:
    matched_share = day.figures.totals["matched_shares"] / day.trips
    snap_m = median(day.figures.snaps_m) or 0
    if matched_share < limits.min_matched_share:
        return (
            f"Only {matched_share:.0%} of a usual trip's fixes lie on the map's roads "
            f"(checks.min_matched_share). Does the map cover the city? {advice.SHIFTED}"
        )
    # A shifted feed finds some street for many fixes, but misses the roads with many too.
    if snap_m > limits.max_median_snap_m / (3 if matched_share < PATCHY_SHARE else 1):
        return (
            f"{matched_share:.0%} of a usual trip's fixes are matched, a median {snap_m:.0f} m "
            f"from their roads (checks.max_median_snap_m). {advice.SHIFTED}"
        )
    return None
