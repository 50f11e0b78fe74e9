"""The records under our refs that bear on a protected one: statements, signed changes and requests."""
