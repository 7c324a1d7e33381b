"""A trained model: its answers, and its stored format."""
