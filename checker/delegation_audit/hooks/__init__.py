"""What each git hook checks, and installing them."""
