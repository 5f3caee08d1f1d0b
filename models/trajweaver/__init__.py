"""TrajWeaver: state-propagation diffusion that needs no map. See docs/trajweaver.md."""
