"""Losses, penalties and the algorithms that minimise them."""
