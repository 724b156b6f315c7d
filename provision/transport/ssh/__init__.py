"""SSH connections that behave like OpenSSH's own."""
