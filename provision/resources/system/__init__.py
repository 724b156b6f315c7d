"""The tasks for commands, services, kernels, the reboot and checks."""
