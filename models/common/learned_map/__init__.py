"""What a fleet's history says of the roads, shared by the models that use a map."""
