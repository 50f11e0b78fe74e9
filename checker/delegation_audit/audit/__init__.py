"""What to compare with what: a checkout, a commit in the making, a push."""
