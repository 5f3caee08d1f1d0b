"""The counters of a training run."""

import dataclasses


@dataclasses.dataclass
class Progress:
    """How far training has got, as a checkpoint records it."""

    spent_s: float = 0.0
    net_starts_s: float = 0.0  # When the statistics were fitted.
    steps: int = 0
    trips: int = 0
    epoch: int = 0
    curve: list[dict[str, float]] = dataclasses.field(default_factory=list)
    kept_check: int | None = None  # The place in the curve of the weights that training ended with.
