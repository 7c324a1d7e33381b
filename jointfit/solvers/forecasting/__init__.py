"""Forecasters of many evenly spaced series at once."""
