"""What we find and keep: plans and their cache, policies, and the records under our own refs."""
