"""Jobs: the table is the truth, and the broker only a wake-up call."""
