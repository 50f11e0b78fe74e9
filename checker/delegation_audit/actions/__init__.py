"""A module or a folder to each use. An action returns data, and whoever calls it prints."""
