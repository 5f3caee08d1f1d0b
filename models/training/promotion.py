"""Promotes a new version if it clearly beats what `auto` takes, on trips that are new to both."""

import contextlib
import logging
from collections.abc import Callable, Collection
from typing import NamedTuple

from trajlib.core.arrays import Floats
from trajlib.core.errors import DataError, TrajlibError
from trajlib.learning.registry import Choice, baseline
from trajlib.learning.store import Store, path_of
from trajlib.roads.network import Network

log = logging.getLogger(__name__)

NOT_PROMOTED = "It is stored, and not promoted"
ROLL_BACK = "undo its promotion with `trajlib rollback`"


# Of the difference between the two. A version that is no better then wins one time in forty.
STANDARD_ERRORS = 2.0
LEAST_TRIPS = 30


class Duel(NamedTuple):
    """Each trip's part of the new version's mean error, and of its rival's."""

    own_m: Floats
    rival_m: Floats

    @property
    def is_won(self) -> bool:
        """Whether the new version is better by more than the choice of trips could explain."""
        gain_m = self.rival_m - self.own_m
        if len(gain_m) < LEAST_TRIPS:
            return False
        return bool(gain_m.mean() > STANDARD_ERRORS * gain_m.std(ddof=1) / len(gain_m) ** 0.5)

    def against(self, rival: str) -> str:
        """Say how it went."""
        own_m, rival_m = self.own_m.sum(), self.rival_m.sum()
        doubt = ", which may be chance" if own_m < rival_m and not self.is_won else ""
        return (
            f"On {len(self.own_m):,} trips that neither trained on, it misses by {own_m:.1f} m "
            f"and {rival} by {rival_m:.1f} m{doubt}."
        )


def contest(
    store: Store,
    pinned: str,
    network: Network | None,
    columns: Collection[str],
    duel_with: Callable[[Choice], Duel],
    *,
    has_motion: bool = False,
) -> str:
    """Promote a stored version if it is eligible and beats its rival; say how that went.

    A rival that cannot be scored is not beaten. `columns` are those that the trips carry.
    """
    info = store.describe(path_of(pinned))
    # A model without a map would leave a mapped city with no edges, however near its points.
    is_eligible = not info["is_experiment"] and info["needs_roads"] == (network is not None)
    while True:
        try:
            promotions = store.promotions()
            rival = _rival(store, network, has_motion=has_motion)
            rival.check_columns(columns, "history.keep")
            duel = duel_with(rival)
        except Exception as error:  # A plug-in, or weights of another shape, can raise anything.
            cause = str(error).rstrip(".") if isinstance(error, TrajlibError) else repr(error)
            return (
                f"{NOT_PROMOTED}, since the promoted model cannot be scored: "
                f"{cause}. Mend that or {ROLL_BACK}, and train again."
            )
        result = duel.against(rival.version if rival.stored else rival.name)
        if not (is_eligible and duel.is_won):
            return f"{result} {NOT_PROMOTED}."
        if store.promote(pinned, if_still=promotions):
            return f"{result} It is promoted."
        log.info("The promoted model changed meanwhile, so the new one is scored")


def baseline_scores(
    store: Store,
    network: Network | None,
    columns: Collection[str],
    score: Callable[[Choice], dict[str, float]],
    *,
    has_motion: bool = False,
) -> dict[str, dict[str, float]]:
    """Score the untrained model, and the promoted one if there is one, for a training's curves."""
    untrained = baseline(has_roads=network is not None, has_motion=has_motion)
    scores = {untrained.name: score(untrained)}
    # No fault of the promoted model's may stop a training, and the contest will tell of it.
    with contextlib.suppress(Exception):
        rival = _rival(store, network, has_motion=has_motion)
        if rival.stored:
            rival.check_columns(columns, "history.keep")
            scores[rival.version] = score(rival)
    return scores


def _rival(store: Store, network: Network | None, *, has_motion: bool) -> Choice:
    """Give the promoted model; or the baseline, if none is or the map has left it behind."""
    has_roads = network is not None
    if (pinned := store.promoted(has_roads=has_roads)) is None:
        return baseline(has_roads=has_roads, has_motion=has_motion)
    rival = Choice(pinned.partition("@")[0], store.load(path_of(pinned)))
    try:
        rival.check_map(network)
    except DataError:
        log.warning("%s cannot run on this map. Unless it is replaced, %s.", pinned, ROLL_BACK)
        return baseline(has_roads=has_roads, has_motion=has_motion)
    return rival
