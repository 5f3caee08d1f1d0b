"""The training loop, validation, and the storing and promoting of versions."""
