"""Who did what, and on whose word: for a range of commits, and for one commit or path."""
