"""Labels, from both ends, every edge on a route that costs not much more than the cheapest."""

from typing import NamedTuple

from trajlib.core.jit import borrowing, inlined, int64
from trajlib.roads import search as searching
from trajlib.roads.search import HALF, HEAP_SIZE, LOW_HALF, Graph, Search


class Searches(NamedTuple):
    """A graph in both directions, with working memory for each."""

    forward: Graph
    out: Search
    backward: Graph
    back: Search


class Slack(NamedTuple):
    """How much more than the cheapest route another may cost."""

    base_m: float
    share: float
    most_m: float


@borrowing
def explore(searches: Searches, source: int, target: int, slack: Slack) -> int:
    """Label the edges on routes within the slack; give the most that those cost, or -1.

    The backward search touches those edges and no others.
    """
    if not searching.reach(searches.forward, searches.out, source, target, int64(LOW_HALF)):
        return -1
    least_m = searches.out.label[target] >> HALF
    limit_m = least_m + int(min(slack.base_m + slack.share * least_m, slack.most_m))
    searching.widen(searches.forward, searches.out, target, limit_m)
    back = searches.back
    searching.restart(back)
    _step_back(searches, target, int64(0), int64(-1), limit_m)
    while back.counts[HEAP_SIZE]:
        key = searching.pop(back)
        edge = key & LOW_HALF
        if key >> HALF == back.label[edge] >> HALF:
            label = back.label[edge] + searches.backward.edge_label[edge]
            _step_back(searches, edge, label, edge, limit_m)
    return int(limit_m)


@inlined
def _step_back(searches: Searches, edge: int, label: int, parent: int, limit_m: int) -> None:
    graph = searches.backward
    back = searches.back
    for turn in range(graph.turn_offsets[edge], graph.turn_offsets[edge + 1]):
        before = graph.turn_onto[turn]
        offered = label + graph.turn_label[turn]
        so_far_m = (searches.out.label[before] >> HALF) + (graph.edge_label[before] >> HALF)
        if offered < back.label[before] and so_far_m + (offered >> HALF) <= limit_m:
            searching.improve(back, before, offered, parent, int64(0))


@inlined
def cost_via(searches: Searches, edge: int) -> int:
    """After `explore`, give the cost of the cheapest route through an edge, or more than any."""
    out_m, back_m = searches.out.label[edge] >> HALF, searches.back.label[edge] >> HALF
    return int(out_m + (searches.forward.edge_label[edge] >> HALF) + back_m)


@inlined
def measure_length_via(searches: Searches, edge: int) -> int:
    """After `explore`, return the length in metres of the cheapest route through `edge`."""
    label = searches.out.label[edge] + searches.forward.edge_label[edge] + searches.back.label[edge]
    return int(label & LOW_HALF)


@inlined
def plateau_m(searches: Searches, last: int) -> int:
    """Give the cost of the stretch that both trees follow up to an edge; 0 if it goes on."""
    out = searches.out
    back = searches.back
    edge_label = searches.forward.edge_label
    if back.parent[last] >= 0 and out.parent[back.parent[last]] == last:
        return 0
    edge = last
    cost_m = edge_label[last] >> HALF
    while out.parent[edge] >= 0 and back.parent[out.parent[edge]] == edge:
        edge = out.parent[edge]
        cost_m += edge_label[edge] >> HALF
    return int(cost_m)
