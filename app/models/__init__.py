"""Stored models: their names, versions and aliases, and predictions from them."""
