"""The tasks that use apt and dpkg."""
