"""Features from a table's time column: its calendar, and what each task's earlier labels say."""
