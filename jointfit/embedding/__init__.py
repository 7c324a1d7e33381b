"""Pretrained text encoders: fetching one, and turning texts into vectors with it."""
