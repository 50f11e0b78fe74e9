"""The three phases of a verdict: replay, claims and standing. Files are read only through `Files`."""
