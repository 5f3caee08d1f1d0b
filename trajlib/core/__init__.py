"""The batch of trips, routes, ragged arrays, geometry, clocks, storage and the tables' columns."""
