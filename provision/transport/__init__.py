"""A channel to the agent on a host, over SSH or locally."""
