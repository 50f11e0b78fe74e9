"""Gathering from git what `trust` decides on."""
