"""GRFTrajRec: a sequence-to-sequence model on the road graph. See docs/grftrajrec.md."""
