"""The commands that put a plan right. None of them deletes anything."""
