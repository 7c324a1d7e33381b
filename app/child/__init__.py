"""Warm child processes, for work that may crash, hold the GIL, or outgrow a limit."""
