"""Norms of a weight matrix, and the penalties made of them."""
