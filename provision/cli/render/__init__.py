"""Turns results into text, Markdown and JSON."""
