"""Ansible's inventory formats: hosts, groups and their variables."""
