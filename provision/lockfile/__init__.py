"""The lock file: its format, resolving with it, and writing it."""
