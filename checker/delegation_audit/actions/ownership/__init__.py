"""Holding worktrees and commits to the delegations that own them."""
