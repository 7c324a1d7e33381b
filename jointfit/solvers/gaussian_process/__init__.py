"""A Gaussian process over features and tasks: its inputs, its kernel and its posterior."""
