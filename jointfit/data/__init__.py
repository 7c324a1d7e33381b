"""Tasks in memory: a data set of typed columns, and the encoded numbers that a method fits."""
