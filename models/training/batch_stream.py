"""Makes training batches from the history, for as long as they are consumed."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from trajlib.core.ragged import cut_by_total
from trajlib.learning.history_tables import Thinned
from trajlib.learning.prepared import History
from trajlib_models.common.readings import hidden_at_random
from trajlib_models.trainable import Batch, Trainable, usual_slots
from trajlib_models.training.progress import Progress

CHUNK_SLOTS = 200_000
# Matching and routing release the GIL, but the rest competes for it with the training thread.
MAX_GPU_BATCH_THREADS = 4

type Chunk = tuple[Thinned, np.random.Generator]


def stream_batches(model: Trainable, history: History, progress: Progress) -> Iterator[Batch]:
    """Make batches in the calling thread."""
    for thinned, rng in _stream_chunks(model, history, progress):
        progress.trips += thinned.dense.trips.size
        yield from _make_batches(model, thinned, rng)


def prefetch_batches(model: Trainable, history: History, progress: Progress) -> Iterator[Batch]:
    """Make batches ahead in other threads: one beside a CPU's training, and several for a GPU."""
    thread_count = count_batch_threads(is_on_gpu=model.is_on_card)
    # A model's router serves one thread at a time.
    idle_models = [model, *(model.replicate() for _ in range(thread_count - 1))]
    thread_state = threading.local()

    def assign_model() -> None:
        thread_state.model = idle_models.pop()

    def make_batches(thinned: Thinned, rng: np.random.Generator) -> list[Batch]:
        return _make_batches(thread_state.model, thinned, rng)

    pending: deque[tuple[int, Future[list[Batch]]]] = deque()
    with ThreadPoolExecutor(thread_count, initializer=assign_model) as pool:
        for thinned, rng in _stream_chunks(model, history, progress):
            # A generator for each chunk makes its batches independent of the threads' timing.
            future = pool.submit(make_batches, thinned, *rng.spawn(1))
            pending.append((thinned.dense.trips.size, future))
            if len(pending) > thread_count:
                trip_count, oldest = pending.popleft()
                progress.trips += trip_count
                yield from oldest.result()


def count_batch_threads(*, is_on_gpu: bool) -> int:
    """Return how many threads make batches. Training on a CPU needs the other cores itself."""
    spare_cores = (os.cpu_count() or 1) - 1
    return min(max(spare_cores, 1), MAX_GPU_BATCH_THREADS) if is_on_gpu else 1


def _stream_chunks(model: Trainable, history: History, progress: Progress) -> Iterator[Chunk]:
    """Stream the history for ever: first as it was prepared, then thinned anew on each pass."""
    training = history.config.training
    for progress.epoch in itertools.count(progress.epoch + 1):  # noqa: B020
        rng = np.random.default_rng([training.seed, progress.epoch])
        seed = int(rng.integers(1 << 31))
        if progress.epoch == 1:
            one_pass = history.thinned("train", seed, with_rcp=model.takes_rcp)
        else:
            one_pass = (Thinned.of(dense, training, seed) for dense in history.dense("train", seed))
        for thinned in itertools.chain.from_iterable(map(_split_chunk, one_pass)):
            yield thinned, rng


def _split_chunk(thinned: Thinned) -> list[Thinned]:
    """Bound a chunk's memory, since a thousand trips may each be a whole shift."""
    parts = cut_by_total(usual_slots(thinned.dense.trips), CHUNK_SLOTS)
    if len(parts) == 1:
        return [thinned]
    return [thinned.take(np.arange(part.start, part.stop)) for part in parts]


def _make_batches(model: Trainable, thinned: Thinned, rng: np.random.Generator) -> list[Batch]:
    dense = thinned.dense
    partly_read = dense._replace(trips=hidden_at_random(dense.trips, rng))
    return list(model.lessons(thinned._replace(dense=partly_read), rng))
