"""The rules, a module to a group. Each stands beside the code that reports it."""
