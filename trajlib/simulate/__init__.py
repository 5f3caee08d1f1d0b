"""A simulated city and fleet, for the demo and the tests."""
