"""The algorithms that fit."""
