"""Finding plans, replaying them through the cache, and assessing one version against earlier ones."""
