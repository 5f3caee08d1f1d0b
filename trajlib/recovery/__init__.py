"""Recovery: the interface that all models share, and the rows made from their answers."""
