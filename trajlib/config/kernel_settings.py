"""The settings that kernels take, as plain tuples."""

from typing import NamedTuple

LONGEST_SETTING_S = 3600
MAX_OFF_DUTY_S = 6 * 3600  # A run reads twice `off_duty_s` on each side of its dates.


class Rules(NamedTuple):
    """The settings of cleaning."""

    max_speed_mps: float = 70.0
    trip_gap_s: float = 600.0
    stay_s: float = 600.0
    stay_radius_m: float = 50.0
    shortest_wait_s: float = 120.0
    off_duty_s: float = 10_800.0


class Tuning(NamedTuple):
    """The matcher's constants. docs/matching.md says what each does and how it was chosen."""

    # A fix.
    gps_noise_m: float = 7.0
    least_noise_share: float = 0.7  # Of `gps_noise_m`, for a trip whose fixes hug the roads.
    tail_sigmas: float = 0.85  # Past this, a fix's cost grows with distance and not its square.
    still_sigmas: float = 2.0  # A fix this near the last one used says nothing of direction.
    noise_memory_s: float = 13.5  # After this long, a fix holds half of the last one's error.
    least_novelty: float = 0.13  # The share of its error that is new, however soon it comes.
    drift_sigmas: float = 1.3  # A nat for so much change in the error that is remembered.
    margin_nats: float = 6.0  # Streets this much less likely than the nearest are no candidates.
    barely_on_m: float = 5.0  # A trip that ends, starts or turns so near a junction did so at it.
    barely_on_nats: float = 0.7
    wrong_way_nats: float = 0.5  # Each fix against a one-way street, beside the route's cost.
    long_wrong_way_nats: float = 2.0  # And so much more between long gaps.
    heading_nats: float = 4.0  # The most that a heading can say against an edge.
    heading_tolerance_deg: float = 20.0
    # A route.
    detour_m: float = 27.0  # A nat for each so many metres of detour, with no time to make it in.
    detour_m_per_s: float = 0.85
    detour_share: float = 0.09
    preference_ratio: float = 0.87  # The same for road class and turns, as a share of that scale,
    preference_m: float = 90.0  # and with so much more once a gap is well over
    preference_ramp_s: float = 8.0  # this long.
    top_cost_m_per_s: float = 38.0
    speeding_slack_m: float = 450.0
    speeding_m: float = 40.0
    # A route driven at the speed of the gaps beside it, however much it winds.
    steady_cost: float = 5.0  # The prior cost, which is scaled by those gaps' straightness,
    min_straightness: float = 0.3  # but not below this share.
    settled_cost: float = 7.0  # A direct route that costs less needs no second hypothesis.
    steady_turn_weight: float = 3.0  # Turns count this many times as much as on a direct route.
    steady_slower_cost: float = 2.0  # For no progress at all, and less in proportion.
    steady_faster_share: float = 0.08  # A nat for each such share beyond the expected length.
    # A track at walking pace, whose error changes as fast as its position.
    slow_mps: float = 3.0  # A track is slow below this speed, and fully so at half of it.
    slow_step_m: float = 100.0  # The same for the distance between two fixes that are used.
    slow_clock_share: float = 0.12  # A slow gap counts as this share of its time.
    slow_off_map_share: float = 0.4  # Of `off_map_nats`: slow fixes count less on the road too.
    slow_beam_ratio: float = 3.0  # Multiplies the beam, since one error spans many slow fixes.
    slow_baseline_s: float = 300.0  # It must stay slow for this long before and after.
    # A gap's time.
    lingering_nats: float = 5.0  # Standing through a gap whose neighbours are driven steadily.
    read_pace_nats: float = 4.0  # The most that speeds can say against a route's length.
    read_pace_m: float = 15.0  # A nat for each so many metres from what the speeds add up to.
    read_pace_m_per_s2: float = 0.1
    # Leaving the map, and skipping a fix.
    jump_nats: float = 20.0  # Leaving the map and joining it again, between fixes close in time.
    long_jump_nats: float = 7.0  # The same in a long gap, where one route is a weaker guess.
    long_gap_s: float = 30.0
    off_map_nats: float = 8.0  # Each fix while off the map.
    skip_nats: float = 9.0
    skip_within_s: float = 45.0
    skip_within_m: float = 150.0
    # The search.
    beam_nats: float = 4.5
    full_width_gap_s: float = 15.0  # Between longer gaps, the beam and the margin narrow
    least_width: float = 0.65  # to this share.
