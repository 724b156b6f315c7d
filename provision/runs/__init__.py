"""What apply, plan, verify and status do on each host, from start to finish."""
