"""The nightly job, for spark-submit. Takes the options of `trajlib recover`."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(["recover", *sys.argv[1:]])
