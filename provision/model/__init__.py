"""The plain values that cross packages."""
