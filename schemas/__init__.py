"""The JSON Schemas, installed as delegation_audit._schemas."""
