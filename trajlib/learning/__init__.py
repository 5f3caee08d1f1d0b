"""The prepared history, the metrics, the model store, and the choice of a model."""
