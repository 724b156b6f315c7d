"""The task that installs Python packages with pip."""
