"""Lets `python -m trajlib` run any command."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(sys.argv[1:])
