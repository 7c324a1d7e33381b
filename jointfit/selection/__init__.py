"""Choosing a model by cross-validation: folds, candidates, the search and stacking."""
