"""Getting files to a host."""
