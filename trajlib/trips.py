"""The batch of trips that a plug-in model is given; see docs/models.md."""

from trajlib.core.trips import Context, Trips

__all__ = ["Context", "Trips"]
