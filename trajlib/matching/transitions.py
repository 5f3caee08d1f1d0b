"""Finds the likeliest way into each of a fix's candidates from the states of an earlier fix."""

import math
from typing import NamedTuple

from trajlib.config.kernel_settings import Tuning
from trajlib.core.arrays import Ints, Record, Records
from trajlib.core.jit import borrowing, inlined, int64
from trajlib.core.vertices import NO_EDGE
from trajlib.matching.scoring import Hop, affordable_cost_m, emission_cost, transition_cost
from trajlib.matching.states import ALONG, ROUTE, SILENT_ROUTE, SKY_COST_PER_M, Roads, mirrored_m
from trajlib.roads.costs import U_TURN_M
from trajlib.roads.router import Limits, Router, label_ends, parts_of
from trajlib.roads.search import UNREACHED, Graph

# Two fixes of a standing car differ by the noise of both.
STANDING_SPREAD = math.sqrt(2)
# The most that a barrier costs on a fix's own edge, so that fixes through it are followed.
SEEN_BARRIER_NATS = 7.0
# A candidate that costs this much more to reach than another is dropped. It leaves room to turn.
MOST_SLACK_M = U_TURN_M + 150


class Step(NamedTuple):
    """One move of the Viterbi search."""

    hop: Hop
    x: float
    y: float
    noise_m: float
    extra_nats: float
    beam_nats: float
    nats_per_drift_m: float  # For a change in the fixes' offset from the road.
    is_silent: bool  # Whether the receiver may have lost the sky, on a map with tunnels.


class Source(NamedTuple):
    """A state as a place to set off from, as it stands or after turning round."""

    state: int
    turned_round: int
    edge: int
    along_m: float
    nats: float
    turn_m: float
    rest_m: float  # To the end of its edge.
    rest_cost_m: float  # That, with the turn and any barrier.
    aside_m: complex


@inlined
def relax(
    roads: Roads,
    tuning: Tuning,
    step: Step,
    states: Records,
    first: int,
    end: int,
    targets: Records,
) -> None:
    """Improve `targets` with drives from `states[first:end]`, which are in order of likelihood."""
    graph = roads.router.graph
    ceiling = math.inf
    for target in targets:
        ceiling = min(ceiling, target.nats + step.beam_nats)
    u_turn_nats = U_TURN_M / step.hop.most_m_per_nat
    count = 0
    for turned_round in range(2):
        for state in range(first, end):
            least_nats = states[state].nats + step.extra_nats + turned_round * u_turn_nats
            if least_nats + targets[0].emission_cost >= ceiling:
                break
            source = _source(graph, tuning, step, states, state, turned_round)
            if source.edge != NO_EDGE:
                ceiling = _stay_on_edge(graph, tuning, step, source, targets, ceiling)
                roads.sources[count] = 2 * state + turned_round
                count += 1
    spare_nats = ceiling - step.beam_nats - states[first].nats - step.extra_nats
    if count and step.is_silent:
        _route_silence(roads, tuning, step, states, roads.sources[:count], targets, spare_nats)
    elif count:
        sources = roads.sources[:count]
        _route(roads.router, roads, tuning, step, states, sources, targets, spare_nats)


@borrowing
def _route_silence(
    roads: Roads,
    tuning: Tuning,
    step: Step,
    states: Records,
    sources: Ints,
    targets: Records,
    spare_nats: float,
) -> None:
    _route(roads.silent_router, roads, tuning, step, states, sources, targets, spare_nats)


@inlined
def _route(
    router: Router,
    roads: Roads,
    tuning: Tuning,
    step: Step,
    states: Records,
    sources: Ints,
    targets: Records,
    spare_nats: float,
) -> None:
    """Offer each target its cheapest route, with every source handicapped by its own nats."""
    graph = router.graph
    starts = roads.starts[: len(sources)]
    ends = roads.ends[: len(targets)]
    m_per_nat = step.hop.handicap_m_per_nat
    least_nats = states[sources[0] >> 1].nats + step.extra_nats
    for number, start in enumerate(starts):
        source = _source(graph, tuning, step, states, sources[number] >> 1, sources[number] & 1)
        start.edge = source.edge
        start.cost_m = int(source.rest_cost_m + (source.nats - least_nats) * m_per_nat)
    for number, target in enumerate(targets):
        ends[number].edge = target.edge
        ends[number].tail_m = int(_head_m(graph, step, target) + target.emission_cost * m_per_nat)
    most_m = affordable_cost_m(tuning, step.hop, max(spare_nats, step.beam_nats))
    most_m *= 1 + SKY_COST_PER_M * step.is_silent
    slack_m = min(step.beam_nats * m_per_nat, MOST_SLACK_M)
    label_ends(router, starts, ends, step.x, step.y, Limits(int(most_m), int(slack_m)))

    for number, target in enumerate(targets):
        if ends[number].label == UNREACHED:
            continue
        start, between_cost_m, between_m = parts_of(starts, ends[number].label)
        source = _source(graph, tuning, step, states, sources[start] >> 1, sources[start] & 1)
        cost_m = source.rest_cost_m + between_cost_m + _head_m(graph, step, target)
        length_m = source.rest_m + between_m + target.foot_m
        if step.is_silent:  # What stays of the sky's cost is a discount for tunnels.
            cost_m = max(cost_m - SKY_COST_PER_M * length_m, length_m)
        nats = transition_cost(step.hop, cost_m, length_m)
        _offer(step, source, target, nats, length_m, SILENT_ROUTE if step.is_silent else ROUTE)


@inlined
def _head_m(graph: Graph, step: Step, target: Record) -> float:
    """Give the cost of driving from the start of a target's edge to its foot."""
    barrier_m = _barrier_m(graph, step, target.edge, 0.0, target.foot_m)
    return float(target.foot_m * graph.cost_per_m[target.edge] + barrier_m)


@inlined
def _source(
    graph: Graph, tuning: Tuning, step: Step, states: Records, state: int, turned_round: int
) -> Source:
    edge = int64(states[state].edge)
    along_m = states[state].along_m
    nats = states[state].nats + step.extra_nats
    if turned_round:
        nats += tuning.barely_on_nats * (along_m < tuning.barely_on_m)
        edge, along_m = int64(graph.twin[edge]), mirrored_m(graph, edge, along_m)
    turn_m = turned_round * U_TURN_M
    rest_m = graph.length_m[edge] - along_m
    rest_cost_m = turn_m + rest_m * graph.cost_per_m[edge]
    rest_cost_m += _barrier_m(graph, step, edge, along_m, math.inf)
    aside_m = complex(states[state].aside_m)
    return Source(state, turned_round, edge, along_m, nats, turn_m, rest_m, rest_cost_m, aside_m)


@inlined
def _offer(
    step: Step, source: Source, target: Record, route_nats: float, length_m: float, link: int
) -> None:
    """Take a way into `target` if it is the best so far."""
    drift_m = target.aside_m - source.aside_m
    drift_nats = step.nats_per_drift_m * math.sqrt(drift_m.real**2 + drift_m.imag**2)
    nats = source.nats + route_nats + drift_nats + target.emission_cost
    if nats < target.nats:
        target.nats, target.before, target.link = nats, source.state, link
        target.turned_round = source.turned_round
        target.step_m = length_m
        target.along_m = max(target.foot_m, source.along_m) if link == ALONG else target.foot_m


@inlined
def _stay_on_edge(
    graph: Graph, tuning: Tuning, step: Step, source: Source, targets: Records, ceiling: float
) -> float:
    for target in targets:
        if target.edge == source.edge:
            ahead_m = max(target.foot_m - source.along_m, 0.0)
            cost_m = ahead_m * graph.cost_per_m[source.edge] + source.turn_m
            cost_m += _barrier_m(graph, step, source.edge, source.along_m, target.foot_m)
            nats = transition_cost(step.hop, cost_m, ahead_m)
            # A fix that falls behind the car is jitter: the car stands, and does not reverse.
            behind_m = max(source.along_m - target.foot_m, 0.0)
            nats += emission_cost(tuning, behind_m / (STANDING_SPREAD * step.noise_m))
            _offer(step, source, target, nats, ahead_m, ALONG)
            ceiling = min(ceiling, target.nats + step.beam_nats)
    return ceiling


@inlined
def _barrier_m(graph: Graph, step: Step, edge: int, from_m: float, to_m: float) -> float:
    """Give the cost of any barrier that a part of an edge passes."""
    if len(graph.barrier_cost_m) and from_m <= graph.barrier_along_m[edge] < to_m:
        most_m = SEEN_BARRIER_NATS / step.hop.nats_per_preference_m
        return min(float(graph.barrier_cost_m[edge]), most_m)
    return 0.0
