"""The `edge_speeds` table. docs/speeds.md describes the estimate and its bounds."""
