"""Prepares the history, for spark-submit. Takes the options of `trajlib prepare`."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(["prepare", *sys.argv[1:]])
