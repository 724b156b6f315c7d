"""Turns the YAML of roles into the steps that run on one host."""
