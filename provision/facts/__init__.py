"""What a host is and has: probes, and pure parsers of their output."""
