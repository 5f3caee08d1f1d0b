"""The UDF stages, and how models reach them."""
