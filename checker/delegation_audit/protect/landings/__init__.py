"""Landings: the chain of each protected ref, and a server's notes of those that it has yet to record."""
