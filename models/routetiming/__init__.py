"""Learns which way taxis go, and where along that way they are at each moment."""
