"""The tasks for accounts, their groups and their keys."""
