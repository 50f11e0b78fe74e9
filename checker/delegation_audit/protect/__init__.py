"""Protected refs: accounting for each path of a change."""
