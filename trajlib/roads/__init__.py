"""The road network as flat arrays: its readers, compiler, index and router."""
