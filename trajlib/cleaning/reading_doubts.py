"""Says which of a feed's readings were set aside for many trips, and what to do about it."""

import dataclasses
from collections import Counter

import numpy as np

from trajlib.cleaning.vetting import SET_ASIDE
from trajlib.core.arrays import Records
from trajlib.core.counts import counts_of, median
from trajlib.core.readings import READING_NAMES

# Short or sparse trips contradict sound readings this often by chance.
MOST_SET_ASIDE_SHARE = 0.3
ADVICE = {
    "speed_mps": "They are {ratio:.2g} times the track's; check their column and feed.speed_unit.",
    "heading_deg": "They must change, and run clockwise from north (feed.heading_unit).",
    "accuracy_m": "They must be in metres.",
}
WORDS = {"speed_mps": "speeds", "heading_deg": "headings", "accuracy_m": "accuracies"}


@dataclasses.dataclass
class ReadingDoubts:
    """Counts of trips by reading. Those of batches add up."""

    judged: Counter[str] = dataclasses.field(default_factory=Counter)
    set_aside: Counter[str] = dataclasses.field(default_factory=Counter)
    speed_ratios: Counter[float] = dataclasses.field(default_factory=Counter)

    @classmethod
    def of(cls, verdicts: Records) -> ReadingDoubts:
        """Count what `vet_readings` gave."""
        ratios = verdicts["speed_ratio"][verdicts["speed_mps"] == SET_ASIDE].astype(float)
        return cls(
            Counter({name: int(np.count_nonzero(verdicts[name])) for name in READING_NAMES}),
            Counter({name: int((verdicts[name] == SET_ASIDE).sum()) for name in READING_NAMES}),
            Counter(counts_of(ratios.round(2))),
        )

    def update(self, other: ReadingDoubts) -> None:
        """Add another batch's."""
        for name, counts in vars(other).items():
            getattr(self, name).update(counts)

    def warnings(self) -> list[str]:
        """Give a sentence or two for each reading that the tracks contradict."""
        return [
            f"The {WORDS[name]} of {self.set_aside[name]:,} trips in {self.judged[name]:,} "
            "contradict their tracks, and were set aside. "
            + ADVICE[name].format(ratio=median(self.speed_ratios))
            for name in READING_NAMES
            if self.set_aside[name] > MOST_SET_ASIDE_SHARE * self.judged[name]
        ]
