"""The three phases of an audit: replay, cited files and present state. Files are read only through `Files`."""
