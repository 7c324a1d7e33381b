"""From tables, whatever their format, to a data set: roles, types, labels and frames."""
