"""Checks of a date's results: pure functions of its rows or metrics."""
