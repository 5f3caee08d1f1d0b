"""A lock on a folder, local or on object storage, for the moment that it takes to change a file."""

import contextlib
import random
import secrets
import time
from collections.abc import Iterator
from typing import Any

import filelock
from pyarrow import fs

LOCK = ".lock"
# A holder needs a few requests, so an older ticket is that of a process that was killed.
ABANDONED_AFTER_S = 60.0
LONGEST_WAIT_S = 180.0
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 4.0


@contextlib.contextmanager
def locked(system: Any, folder: str) -> Iterator[None]:
    """Hold a folder's lock. Raises `TimeoutError` if others keep it for minutes."""
    if isinstance(system, fs.LocalFileSystem):
        system.create_dir(folder)
        with filelock.FileLock(f"{folder}/{LOCK}", timeout=LONGEST_WAIT_S):
            yield
    else:
        ticket = _take_ticket(system, f"{folder}/{LOCK}s")
        try:
            yield
        finally:
            system.delete_file(ticket)


def _take_ticket(system: Any, tickets: str) -> str:
    """Write a ticket, and keep it once it is the only one in its folder.

    Arrow has no conditional write. But a listing shows every finished write, so of two that try at
    once at least one sees the other, and withdraws.
    """
    deadline = time.monotonic() + LONGEST_WAIT_S
    pause_s = FIRST_PAUSE_S
    system.create_dir(tickets)
    while time.monotonic() < deadline:
        ticket = f"{tickets}/{secrets.token_hex(8)}"
        system.open_output_stream(ticket).close()
        listing = system.get_file_info(fs.FileSelector(tickets))
        written_s = {file.path: file.mtime_ns / 1e9 for file in listing}
        # Both times are the server's, so this machine's clock may be wrong.
        now_s = written_s.pop(ticket)
        if all(now_s - other_s > ABANDONED_AFTER_S for other_s in written_s.values()):
            return ticket
        system.delete_file(ticket)
        time.sleep(random.SystemRandom().uniform(0, pause_s))
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
    raise TimeoutError(f"others have held {tickets} for {LONGEST_WAIT_S:.0f} s")
