"""Readers of maps as other tools save them. Only these need the geo libraries."""
