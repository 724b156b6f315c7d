"""Reads and validates the variables that describe a host's stack."""
