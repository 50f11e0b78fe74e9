"""Finding plans, replaying them through the cache, and judging one version against earlier ones."""
