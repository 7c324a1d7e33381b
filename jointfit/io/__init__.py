"""Files, JSON and data frames as raw tables, before any column has a role or a kind."""
