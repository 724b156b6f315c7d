"""The tasks that are particular to NVIDIA's software."""
