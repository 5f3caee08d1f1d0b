"""Reads a feed's files into rows whose values are still as they came."""
