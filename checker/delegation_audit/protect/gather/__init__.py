"""Reading from git, with every signature verified, the `Change` that `trust` decides on. Start at `change.py`."""
