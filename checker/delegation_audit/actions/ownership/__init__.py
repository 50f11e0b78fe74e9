"""Whose worktree and whose commit."""
