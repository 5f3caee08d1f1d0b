"""The prepared history's two tables: what their rows hold, and how they are made and read back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trajlib.cleaning.vetting import as_seen
from trajlib.config.city import TrainingConfig
from trajlib.core import packed, ragged
from trajlib.core.arrays import Bools, Ints
from trajlib.core.columns import NO_ID, to_arrow, to_numpy
from trajlib.core.routes import LEG, Places, Routes, take_routes
from trajlib.core.trips import Context, Trips
from trajlib.core.vertices import NO_EDGE
from trajlib.learning.rcp import Candidates, candidate_probabilities
from trajlib.learning.thinning import PATTERNS, thin
from trajlib.recovery.baselines import Linear
from trajlib.recovery.rows import Map, positions
from trajlib.roads.network import Network

SPLITS = ("train", "validation", "test")
_IDS, _FLOATS, _INTS = pa.list_(pa.int64()), pa.list_(pa.float32()), pa.list_(pa.int32())
DENSE_FIELDS = [
    *packed.FIX_FIELDS,
    ("route_edge_ids", _IDS),
    ("route_from_m", _FLOATS),
    ("route_to_m", _FLOATS),
    ("fix_legs", _INTS),
    ("fix_along_m", _FLOATS),
]
SPARSE_FIELDS = [
    ("pattern", pa.string()),
    ("one_in", pa.float64()),
    *packed.FIX_FIELDS,
    ("edge_ids", _IDS),
    ("edge_fractions", _FLOATS),
    ("rcp_edge_ids", _IDS),
    ("rcp", _FLOATS),
    ("is_seen", pa.list_(pa.bool_())),  # For each of the labels' fixes.
    ("labels", pa.struct(DENSE_FIELDS)),
]
RCP_COLUMNS = ["rcp_edge_ids", "rcp"]


class Dense(NamedTuple):
    """Dense trips with their match, which may supply labels and nothing else."""

    trips: Trips
    context: Context
    routes: Routes  # Legs off the map keep their length, but not their line.
    places: Places

    def take(self, rows: Ints) -> Dense:
        """Select trips."""
        offsets, fixes = ragged.take_rows(self.trips.offsets, rows)
        places = Places(self.places.leg[fixes], self.places.along_m[fixes])
        context = {name: values[rows] for name, values in self.context.items()}
        return Dense(
            self.trips.take(rows), context, *take_routes(self.routes, places, offsets, rows)
        )


class Thinned(NamedTuple):
    """Dense trips, which of their fixes a model may see, and those fixes' RCP if it is at hand."""

    dense: Dense
    is_seen: Bools
    rcp: Candidates | None = None

    @classmethod
    def of(cls, dense: Dense, training: TrainingConfig, seed: int) -> Thinned:
        """Thin by the training mix."""
        return cls(dense, thin(dense.trips, training.patterns, training.one_in, seed).is_seen)

    def take(self, rows: Ints) -> Thinned:
        """Select trips."""
        _, fixes = ragged.take_rows(self.dense.trips.offsets, rows)
        return Thinned(self.dense.take(rows), self.is_seen[fixes], self.rcp and self.rcp.take(rows))


def schema(fields: list[tuple[str, pa.DataType]], kept: Sequence[str]) -> pa.Schema:
    """Put a table's own columns after those that both tables have."""
    return pa.schema([("split", pa.string()), *packed.context_fields(kept), *fields])


def _batch(rows: pa.RecordBatch, columns: dict[str, Any], layout: pa.Schema) -> pa.RecordBatch:
    arrays = [columns[name] if name in columns else rows[name] for name in layout.names]
    return pa.record_batch(arrays, layout.names).cast(layout)


def _lists(offsets: Any, **columns: Any) -> dict[str, pa.ListArray]:
    return {
        name: packed.pack(offsets, to_arrow(values, pa.from_numpy_dtype(values.dtype)))
        for name, values in columns.items()
    }


def dense_rows(
    rows: pa.RecordBatch, matcher: Linear, roads: Map, kept: Sequence[str]
) -> pa.RecordBatch:
    """Add their match to cleaned trips."""
    trips = packed.unpack_trips(rows)
    routes, places = matcher.route(trips)
    legs = routes.legs
    columns = _lists(
        routes.offsets,
        route_edge_ids=np.append(roads.edge_id, NO_ID)[legs["edge"]],
        route_from_m=legs["from_m"],
        route_to_m=legs["to_m"],
    )
    own_leg = places.leg - np.repeat(routes.offsets[:-1], np.diff(trips.offsets))
    columns |= _lists(trips.offsets, fix_legs=own_leg, fix_along_m=places.along_m)
    return _batch(rows, columns, schema(DENSE_FIELDS, kept))


def read_dense(rows: pa.RecordBatch, network: Network | None, kept: Sequence[str]) -> Dense:
    """Undo `dense_rows`."""
    trips = packed.unpack_trips(rows)
    ids = rows["route_edge_ids"]
    offsets = ragged.offsets_of(ids.value_lengths().to_numpy())
    legs = np.zeros(offsets[-1], LEG)
    legs["edge"] = (
        network.index_of(ids.flatten().fill_null(NO_ID).to_numpy()) if network else NO_EDGE
    )
    legs["from_m"], legs["to_m"] = (rows[f"route_{end}_m"].flatten() for end in ("from", "to"))
    before_m = np.cumsum(leg_m := legs["to_m"] - legs["from_m"]) - leg_m
    legs["route_m"] = before_m - np.repeat(before_m[offsets[:-1]], np.diff(offsets))
    leg = rows["fix_legs"].flatten().to_numpy() + np.repeat(offsets[:-1], np.diff(trips.offsets))
    places = Places(leg, np.array(rows["fix_along_m"].flatten(), float))
    routes = Routes(offsets, legs, np.zeros((1, 4)))
    return Dense(trips, packed.unpack_context(rows, kept), routes, places)


def sparse_rows(
    rows: pa.RecordBatch,
    matcher: Linear,
    network: Network | None,
    roads: Map,
    kept: Sequence[str],
    training: TrainingConfig,
) -> pa.RecordBatch:
    """Thin rows of `dense`. The sparse match and RCP come from the fixes left, and them alone."""
    dense = read_dense(rows, network, kept)
    thinning = thin(dense.trips, training.patterns, training.one_in, training.seed)
    sparse = as_seen(dense.trips, thinning.is_seen)
    *_, edge_ids, fractions = positions(roads, *matcher.route(sparse))
    near = candidate_probabilities(network, sparse) if network else Candidates.none(sparse.size)
    columns = {"pattern": pa.array(PATTERNS).take(thinning.pattern), "one_in": thinning.one_in}
    columns |= packed.pack_trips(sparse)
    columns |= _lists(sparse.offsets, edge_ids=edge_ids, edge_fractions=fractions)
    columns |= _lists(near.offsets, rcp_edge_ids=roads.edge_id[near.edge], rcp=near.probability)
    columns |= _lists(dense.trips.offsets, is_seen=thinning.is_seen)
    columns["labels"] = rows.select([name for name, _ in DENSE_FIELDS]).to_struct_array()
    return _batch(rows, columns, schema(SPARSE_FIELDS, kept))


def learning_columns(kept: Sequence[str], *, with_rcp: bool) -> list[str]:
    """List what `read_sparse` needs. RCP is most of the table, and only some models take it."""
    return [*schema([], kept).names, "is_seen", "labels", *RCP_COLUMNS * with_rcp]


def read_sparse(rows: pa.RecordBatch, network: Network | None, kept: Sequence[str]) -> Thinned:
    """Undo `sparse_rows`."""
    labels = pa.RecordBatch.from_struct_array(rows["labels"])
    columns = {name: labels[name] for name in labels.schema.names}
    dense = read_dense(_batch(rows, columns, schema(DENSE_FIELDS, kept)), network, kept)
    thinned = Thinned(dense, to_numpy(rows["is_seen"].flatten()))
    if network is None or "rcp" not in rows.schema.names:
        return thinned
    near = Candidates(
        ragged.offsets_of(rows["rcp"].value_lengths().to_numpy()),
        network.index_of(rows["rcp_edge_ids"].flatten().to_numpy()),
        to_numpy(rows["rcp"].flatten()),
    )
    return thinned._replace(rcp=near)
