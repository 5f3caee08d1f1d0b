"""`match` and `recover`, and their results, for pandas and for Spark."""
