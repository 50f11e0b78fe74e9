"""Requests, the one way to ask for a person or for the witness: making one, and finding out what each waits for."""
