"""Compacts and vacuums the tables: `spark-submit jobs/maintain_tables.py --config C`."""

import sys

from trajlib.cli import launch

if __name__ == "__main__":
    launch(["maintain", *sys.argv[1:]])
