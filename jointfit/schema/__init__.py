"""Which column is which and how it is read: found from training rows, applied to new ones."""
