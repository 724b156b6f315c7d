"""The tasks that write and edit files."""
