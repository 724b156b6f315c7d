"""Applies that are cut off at a seeded point, and then run again."""
