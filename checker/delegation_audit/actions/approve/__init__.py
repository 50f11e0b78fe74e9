"""A person reads what a contract allows, and signs it."""
