"""Git: objects, trees, the index, refs, worktrees and checkpoints."""
