"""The hierarchical linear model: its variances, and its weights given those."""
