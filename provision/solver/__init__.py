"""Solves an env's pip packages from their metadata, before anything large is downloaded."""
