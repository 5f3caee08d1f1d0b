"""`trajlib init`: guesses a config from a sample, and checks each guess against its values."""
