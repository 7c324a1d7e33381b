"""The fitted steps between a model's encoded columns and its head: one `Transform` a file."""
