"""Reads users' files into hosts and variables. Each value keeps its file and line, for errors to cite."""
