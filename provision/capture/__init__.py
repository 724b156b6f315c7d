"""Describes a live host as an inventory and a lock."""
