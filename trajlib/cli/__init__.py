"""The `trajlib` command, which the launchers in jobs/ also call."""

import sys
from collections.abc import Sequence

from trajlib.cli.arguments import main

__all__ = ["launch", "main"]


def launch(arguments: Sequence[str]) -> None:
    """Run a command as a script, and exit only if it fails. Databricks fails a task on any exit."""
    if status := main(arguments):
        sys.exit(status)
