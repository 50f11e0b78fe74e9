"""The data that the rules and the engine share: findings, and a replay's state."""
