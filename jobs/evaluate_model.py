"""Scores a model, for spark-submit. Takes the options of `trajlib evaluate`."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(["evaluate", *sys.argv[1:]])
