"""The Delta tables: which of their dates are whole, and how they are read and exported."""
