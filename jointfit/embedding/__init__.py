"""Pretrained encoders: fetching one, and turning texts or images into vectors with it."""
