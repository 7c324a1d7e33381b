"""Gradient-boosted trees, grown by LightGBM beside shrunk effects for tasks and categories."""
