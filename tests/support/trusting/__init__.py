"""Random stories of a team with protected refs, and the short reference that says what may land."""
