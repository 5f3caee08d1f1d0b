"""What a run knows of each of its dates."""

import dataclasses
import datetime

from trajlib.core.counts import mean, median
from trajlib.warehouse.figures import Figures
from trajlib.warehouse.ledger import RunRow

# Fewer trips than this can all be odd by chance, and no trip may fail the job.
ENOUGH_TRIPS = 20


@dataclasses.dataclass
class Day:
    """What a run has found out about one date."""

    date: datetime.date
    is_forced: bool = False
    figures: Figures = dataclasses.field(default_factory=Figures)
    error: str | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    is_provisional: bool | None = None
    claimed_at: datetime.datetime | None = None
    input_files: str | None = None
    input_fingerprint: str | None = None
    holdout: RunRow = dataclasses.field(default_factory=dict)

    @property
    def trips(self) -> int:
        """How many it has."""
        return self.figures.totals["trips"]

    @property
    def fixes_read(self) -> int:
        """Used and rejected together."""
        figures = self.figures
        return figures.totals["fixes_used"] + figures.rejected.total() + figures.undated.total()

    def stop(self, finding: str | None) -> None:
        """Fail the date at a quality gate, unless it is forced through."""
        if finding and self.is_forced:
            self.warnings.append(finding)
        elif finding:
            self.error = f"{finding} To write it anyway, use --force."

    def as_row(self, unfiled: int) -> RunRow:
        """Give the date's own columns of `runs`, with any rejects that no date can claim."""
        figures = self.figures
        totals = self.figures.totals
        fixes_used = totals["fixes_used"]
        return {
            "date": self.date,
            "error": self.error,
            "warning": " ".join(self.warnings) or None,
            "provisional": self.is_provisional,
            "write_started_at": self.claimed_at,
            "fixes_read": self.fixes_read + unfiled,
            "fixes_used": fixes_used,
            "fixes_rejected": self.fixes_read + unfiled - fixes_used,
            "fixes_undated": figures.undated.total() + unfiled,
            "trips": self.trips,
            "points": totals["points"],
            "raw_length_m": round(totals["raw_length_m"], 1),
            "matched_share": totals["matched_fixes"] / fixes_used if fixes_used else None,
            "median_snap_m": median(figures.snaps_m),
            "device": ",".join(sorted(figures.devices)) or None,
            "input_files": self.input_files,
            "input_fingerprint": self.input_fingerprint,
            "vehicles": totals["vehicles"] or None,
            "median_interval_s": median(figures.intervals_s),
            "mean_snap_m": mean(figures.snaps_m),
            **self.holdout,
        }
