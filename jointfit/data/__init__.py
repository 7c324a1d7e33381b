"""Tasks in memory, file readers and feature encoding."""
