"""Data sets: uploading, storing and listing them."""
