"""Metrics, comparisons with the baselines, and the findings in words."""
