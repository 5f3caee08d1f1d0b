"""What a day of trips says of the fleet."""
