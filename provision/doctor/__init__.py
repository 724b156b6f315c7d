"""Finds out why a host's GPU stack does not work."""
