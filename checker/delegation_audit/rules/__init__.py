"""The replay and the rules. Pure: files are read through `Files`, and the rest comes in `Context`."""
