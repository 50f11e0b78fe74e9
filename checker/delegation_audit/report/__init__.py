"""Findings and plans as text, JSON, SARIF, annotations and HTML."""
