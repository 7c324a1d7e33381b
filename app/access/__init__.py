"""Who may call the service: API keys, and the guards that apply until one exists."""
