"""From typed columns to the numbers that a method fits."""
