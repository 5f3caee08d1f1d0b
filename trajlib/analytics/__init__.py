"""The tables that are derived from many trips: one module or package for each."""
