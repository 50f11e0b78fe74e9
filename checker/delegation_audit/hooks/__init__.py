"""What each git hook checks."""
