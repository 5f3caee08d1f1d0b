"""What can be told of a feed's files without Spark: their layout, and a config for them."""
