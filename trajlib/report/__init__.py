"""Pages of HTML that work offline: a night's report, and the curves of a model."""
