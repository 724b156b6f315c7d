"""Chooses each env's Python, builds and contents."""
