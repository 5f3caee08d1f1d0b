"""Faults that are the user's to mend. Commands print these as one message, with no stack trace."""

import sys


class TrajlibError(Exception):
    """A fault in the input or the environment, not in trajlib."""

    exit_status = 1

    def report(self) -> int:
        """Print the message as a command does, and give its exit status."""
        print(f"error: {self}", file=sys.stderr, flush=True)
        return self.exit_status


class ConfigError(TrajlibError, ValueError):
    """A setting or argument is wrong."""

    exit_status = 2


class DataError(TrajlibError, ValueError):
    """A feed, map or model cannot be used."""
