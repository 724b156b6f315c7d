"""Files to hosts and variables, each value with its file and line."""
