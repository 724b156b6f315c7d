"""Roles to tasks; plan, apply, reboot and verify, hosts in parallel. Emits events, prints nothing."""
