"""The command line: its arguments, one module for each command, and the output."""
