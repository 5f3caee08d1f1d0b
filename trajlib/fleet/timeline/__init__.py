"""Every second of a vehicle's day: its stays, and its time and distance by date."""
