"""The stored documents that a decision on a protected ref reads or leaves, each with its version."""
