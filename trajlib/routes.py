"""The routes that a plug-in model answers with; see docs/models.md."""

from trajlib.core.routes import LEG, Places, Routes, straight_routes

__all__ = ["LEG", "Places", "Routes", "straight_routes"]
