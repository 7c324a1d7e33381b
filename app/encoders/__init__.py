"""Text encoders: kept in the database, so that no process needs the hub or a common disk."""
