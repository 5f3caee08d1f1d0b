"""Map matching: a hidden Markov model over the road network."""
