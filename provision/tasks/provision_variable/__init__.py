"""The `provision` variable, which gives roles the resolved stack."""
