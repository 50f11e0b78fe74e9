"""Git: objects, trees, the index, refs, worktrees and merges."""
