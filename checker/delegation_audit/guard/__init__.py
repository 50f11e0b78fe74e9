"""The hook that a coding agent runs around each tool call."""
