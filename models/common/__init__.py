"""What several learned models share."""
