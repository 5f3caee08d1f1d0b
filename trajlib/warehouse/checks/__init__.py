"""The gates that a date must pass before it replaces anything."""
