"""The gated writer of delegation events."""
