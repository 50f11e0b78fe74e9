"""Reading policies, and choosing the one that applies."""
