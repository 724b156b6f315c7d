"""Plans, applies and verifies, on many hosts in parallel. It emits events, and prints nothing."""
