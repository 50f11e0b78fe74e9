"""Installing the hooks, and telling what is active."""
