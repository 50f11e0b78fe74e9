"""Checkpoints: a ref for each plan that git ignores."""
