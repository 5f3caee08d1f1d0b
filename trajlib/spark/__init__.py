"""The Spark side: reading the feed, the UDF stages and the Delta tables."""

import warnings

# The tests show that ids, strings, nulls and times survive the pandas UDFs that we use.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
