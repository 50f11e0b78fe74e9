"""The hook scripts, installed as delegation_audit._scripts."""
