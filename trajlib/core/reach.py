"""How far a car can get in a given time. No route and no point may exceed it."""

from trajlib.core.jit import inlined

MAX_CAR_MPS = 70.0
# The errors of two fixes can add this much to the distance between their positions on the road.
POSITION_SLACK_M = 50.0


@inlined
def compute_reach_m(elapsed_s: float) -> float:
    """Return the length of the longest route between two fixes `elapsed_s` apart."""
    return MAX_CAR_MPS * elapsed_s + POSITION_SLACK_M
