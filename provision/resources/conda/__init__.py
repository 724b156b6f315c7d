"""The tasks that install conda and make its envs."""
