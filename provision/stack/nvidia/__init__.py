"""Chooses the driver, the CUDA toolkits and cuDNN."""
