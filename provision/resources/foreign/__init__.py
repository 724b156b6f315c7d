"""Runs modules that provision lacks, with payloads from an installed ansible-core."""
