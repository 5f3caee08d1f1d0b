"""Says what was understood of a map, so that a misreading shows."""

from trajlib.core.vertices import NO_EDGE
from trajlib.roads.lines import RoadMap
from trajlib.roads.network import Network

KINDS_SHOWN = 5


def summarise(road_map: RoadMap, network: Network) -> str:
    """Describe a map and the network compiled from it, in one line."""
    one_ways = int((network.edges.twin == NO_EDGE).sum())
    dropped = f"{road_map.dropped.total():,} dropped ways"
    if road_map.dropped:
        commonest = road_map.dropped.most_common(KINDS_SHOWN)
        kinds = [f"{kind} {count:,}" for kind, count in commonest]
        dropped += f" ({', '.join(kinds)}{', ...' * (len(road_map.dropped) > KINDS_SHOWN)})"
    counts = [
        f"{len(road_map.lines):,} lines as {len(network):,} directed edges",
        f"{one_ways:,} one-way",
        f"{road_map.joined_ends:,} joined ends",
        dropped,
    ]
    if banned := network.turns.banned.sum() + len(network.banned_paths.offsets) - 1:
        counts.append(f"{banned:,} banned turns")
    if barred := len(network.barriers.edge):
        counts.append(f"{barred:,} edges with a barrier")
    return "; ".join([f"{road_map.layout}: {', '.join(counts)}", *road_map.notes])
