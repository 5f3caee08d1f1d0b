"""Trains a model, for spark-submit. Takes the options of `trajlib train`."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(["train", *sys.argv[1:]])
