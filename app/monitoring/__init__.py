"""Drift in the rows that the service predicts, from counts alone."""
