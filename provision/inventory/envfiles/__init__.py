"""Reads conda's environment files and pip's requirements files."""
