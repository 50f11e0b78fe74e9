"""A protected ref's past: verifying it, and recording the landings that it lacks."""
